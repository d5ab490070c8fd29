"""The FFT method for any boundary: one real transform for each channel of each example."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.rings import Folded, Mirrored, Pinned, make_rings
from keras_fbr.poisson.transforms import by_axis


class RealFFT:
    """Inverts minus the Laplacian by equation 4. A spectrum is `(batch, channels, *modes)`."""

    def __init__(
        self, axes: Sequence[Axis], channels: int, green: Green, dtype: str, context: Context
    ) -> None:
        self.channels = channels
        self.rings, self.dtype, self.context = make_rings(axes), dtype, context
        self.order = [0, len(axes) + 1, *(ring.place for ring in self.rings)]
        self.lengths = [ring.length for ring in self.rings]
        # TensorFlow has no gradient for a real transform of three axes, and a screening needs one.
        has_gradient = green.screening is not None or len(axes) < 3 or not backend.TENSORFLOW
        stepwise = partial(by_axis, in_pieces=context.xla_on_cpu)
        self.fft = arrays.fft if has_gradient and not context.xla_on_cpu else stepwise
        if any(isinstance(ring, Mirrored) for ring in self.rings):
            green = green._replace(drops_mean=True)
        counts = [*self.lengths[:-1], self.lengths[-1] // 2 + 1]
        self.modes = [ring.axis.count(n) for ring, n in zip(self.rings, counts, strict=True)]
        *values, last = (r.axis.eigenvalues(k) for r, k in zip(self.rings, self.modes, strict=True))
        self.spectrum = green.on_device([*values, last], dtype)
        axis = self.rings[-1].axis
        opposite = axis.eigenvalues(axis.as_float(self.lengths[-1]) - self.modes[-1])
        self.opposite_spectrum = green.on_device([*values, opposite], dtype)
        self.turn = backend.kept(self._turn)

    def arrange(self, x: Tensor) -> Tensor:
        for ring in self.rings:
            x = ring.enter(x)
        return arrays.transpose(x, self.order)

    def restore(self, x: Tensor) -> Tensor:
        x = arrays.transpose(x, np.argsort(self.order).tolist())
        for ring in self.rings:
            x = ring.leave(x)
        return x

    def invert(self, x: Tensor, screening: Tensor) -> Tensor:
        z = self.fft("rfft", x, self.lengths)
        z = self.context.fuse(partial(self._in_cosines, 0, screening), z)
        # At unknown sizes, TensorFlow would forget the number of channels.
        return xp.reshape(self.fft("irfft", z, self.lengths), (-1, self.channels, *self.lengths))

    def _in_cosines(self, index: int, screening: Tensor, z: Tensor) -> Tensor:
        """Filter `z`, after turning the folded axes from `index` on into cosine transforms."""
        ring = self.rings[index]
        if not isinstance(ring, Folded):
            return self._filter(z, self.spectrum(screening))
        if ring is self.rings[-1]:
            # The real part holds the cosine of mode k, and the imaginary part that of n − k.
            real, imag = arrays.parts(z * self.turn(index, -1))
            real, imag = real * self.spectrum(screening), imag * self.opposite_spectrum(screening)
            return arrays.to_complex(real, imag) * self.turn(index, 1)

        def opposite(z: Tensor) -> Tensor:
            return arrays.take(z, ring.indices("opposite"), 2 + index)

        cosines = z * self.turn(index, -1, 0.5) + opposite(z) * self.turn(index, 1, 0.5)
        cosines = self._in_cosines(index + 1, screening, cosines)
        return cosines * self.turn(index, 1) + opposite(cosines) * self.turn(index, 1, -1j, 1)

    def _turn(self, index: int, sign: int, factor: complex = 1, first_mode: int = 0) -> Tensor:
        """`factor` times the turn of each mode over half a pixel, and zero below `first_mode`."""
        axis, modes = self.rings[index].axis, self.modes[index]
        phase = sign * axis.angles(modes) / 2 + float(np.angle(factor))
        waves = (abs(factor) * f(phase) for f in (axis.xp.cos, axis.xp.sin))
        real, imag = (
            ops.convert_to_tensor(axis.xp.where(modes < first_mode, 0 * x, x), self.dtype)
            for x in waves
        )
        return xp.reshape(arrays.to_complex(real, imag), (-1, *[1] * (len(self.rings) - 1 - index)))

    def _filter(self, z: Tensor, spectrum: Tensor) -> Tensor:
        pinned = [i - len(self.rings) for i, r in enumerate(self.rings) if isinstance(r, Pinned)]
        if not pinned:
            return arrays.scale(z, spectrum)
        # A source at the first point adds the same to all modes. Their sum is the potential there.
        total = partial(ops.sum, axis=pinned[0], keepdims=True)
        weights = spectrum / total(spectrum)
        return arrays.to_complex(*((x - total(x * weights)) * spectrum for x in arrays.parts(z)))
