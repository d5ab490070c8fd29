"""A Neumann axis as a ring of the same length (Makhoul, 1980).

The ring goes out along the even pixels and back along the odd ones. Each of its frequencies, with
the opposite one, then holds two terms of the cosine transform: those of the modes k and n − k.
"""

import numpy as np
from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis


class Cosines:
    """For an axis that has `modes` in a spectrum, and `later` more axes after it."""

    def __init__(self, axis: Axis, modes: Tensor, later: int, dtype: str) -> None:
        self.axis, self.modes, self.later, self.dtype = axis, modes, later, dtype
        n, where = axis.size, axis.xp.where
        j = axis.xp.arange(n, dtype="int32")
        indices = {
            "fold": where(2 * j < n, 2 * j, 2 * n - 1 - 2 * j),
            "unfold": where(j % 2 == 0, j // 2, n - 1 - j // 2),
            "opposite": -j % n,
        }
        self.indices = backend.cache_constants(
            lambda name: ops.convert_to_tensor(indices[name], "int32")
        )
        self.turn = backend.cache_constants(self._turn)

    def reorder(self, name: str, x: Tensor) -> Tensor:
        """`"fold"` puts the pixels on the ring, `"unfold"` undoes that, and `"opposite"` is −k."""
        return arrays.take(x, self.indices(name), len(x.shape) - 1 - self.later)

    def from_ring(self, z: Tensor) -> Tensor:
        """On the last axis, mode k is in the real part and mode n − k in the imaginary part."""
        if not self.later:
            return z * self.turn(-1)
        return z * self.turn(-1, 0.5) + self.reorder("opposite", z) * self.turn(1, 0.5)

    def to_ring(self, z: Tensor) -> Tensor:
        if not self.later:
            return z * self.turn(1)
        return z * self.turn(1) + self.reorder("opposite", z) * self.turn(1, -1j, first_mode=1)

    def _turn(self, sign: int, factor: complex = 1, first_mode: int = 0) -> Tensor:
        """`factor` times each mode's turn over half a pixel, and zero below `first_mode`."""
        phase = sign * self.axis.angles(self.modes) / 2 + float(np.angle(factor))
        library = self.axis.xp
        waves = (abs(factor) * wave(phase) for wave in (library.cos, library.sin))
        real, imag = (
            ops.convert_to_tensor(library.where(self.modes < first_mode, 0 * x, x), self.dtype)
            for x in waves
        )
        return xp.reshape(arrays.to_complex(real, imag), (-1, *[1] * self.later))
