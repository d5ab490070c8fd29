"""The FFT method: equation 4, as one complex transform for each example.

A row of a channels-last map interleaves its channels. Convolving each channel along the row is
convolving the whole row with a dilated kernel, whose spectrum is the Green's spectrum repeated.
So nothing is transposed, and each two neighbours in memory ride in one complex number. Channels of
an example share rounding errors and NaNs; examples share nothing.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from keras import ops

from keras_fbr import backend
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis, spectrum_tensor

# XLA's FFT for the CPU stays on the calling thread below this many numbers, and for a single row.
ONE_THREAD_SIZE = 2**15


def fft_in_pieces(z: Tensor, inverse: bool = False) -> Tensor:
    """`backend.fft`, in pieces too small to be shared among threads.

    A larger transform hands work to XLA's thread pool and blocks a thread of that pool to wait.
    Parallel branches can block every thread that way, for good.
    """
    for _ in z.shape[1:]:
        z = ops.moveaxis(z, 1, -1)
        shape = ops.shape(z)
        rows, length = math.prod(shape[:-1]), shape[-1]
        maximum = max if isinstance(length, int) else ops.maximum
        pieces = rows // maximum((ONE_THREAD_SIZE - 1) // length, 1) + 1
        z = ops.pad(ops.reshape(z, (rows, length)), [(0, -rows % pieces), (0, 0)])
        z = ops.map(partial(backend.fft, inverse=inverse), ops.reshape(z, (pieces, -1, length)))
        z = ops.reshape(ops.reshape(z, (-1, length))[:rows], shape)
    return z


class FFTMethod:
    """Inverts minus the Laplacian on a grid of `channels` channels."""

    def __init__(
        self, axes: Sequence[Axis], channels: int, dtype: str, portable: bool, in_xla: bool
    ) -> None:
        self.axes, self.channels, self.dtype = axes, channels, dtype
        self.fft = fft_in_pieces if in_xla and backend.on_cpu() else backend.fft
        self.plain = portable and not in_xla
        # An exported graph may be given to XLA later.
        self.copy = portable or in_xla
        width = axes[-1]
        known = all(axis.known for axis in axes)
        even_rows = channels % 2 == 0 or (known and width.period % 2 == 0)
        self.stride = channels if even_rows else channels + 1
        self.periods = [axis.period for axis in axes]
        self.row_length = width.period * self.stride // 2

    def arrange(self, x: Tensor) -> Tensor:
        for index, axis in enumerate(self.axes, start=1):
            x = axis.extend(x, index)
        if self.stride == self.channels:
            return x
        return ops.pad(x, [(0, 0)] * (len(self.axes) + 1) + [(0, 1)])

    def restore(self, x: Tensor) -> Tensor:
        # Two slices, because one with an unknown bound would lose the number of channels.
        window = [slice(axis.grid_size) for axis in self.axes]
        return x[(slice(None), *window)][..., : self.channels]

    def invert(self, x: Tensor) -> Tensor:
        if self.plain:
            return self._invert(x)
        # Higher derivatives could pass neither a cast of memory nor the loop over pieces.
        return backend.linear(self._invert, self.invert, x)

    def _invert(self, x: Tensor) -> Tensor:
        pairs = ops.reshape(x, (-1, *self.periods[:-1], self.row_length, 2))
        z = self.fft(backend.pack(pairs, self.copy))
        z = self.fft(backend.fuse(self._multiply, z), inverse=True)
        pairs = backend.unpack(z, self.copy)
        return ops.reshape(pairs, (-1, *self.periods, self.stride))

    def _multiply(self, z: Tensor) -> Tensor:
        *leading, width = self.axes
        eigenvalues = [axis.eigenvalues(axis.count(axis.period)) for axis in leading]
        modes = width.count(self.row_length)
        low = spectrum_tensor([*eigenvalues, width.eigenvalues(modes)], self.dtype)
        real, imag = ops.real(z), ops.imag(z)
        if self.stride % 2 == 0:
            return backend.to_complex(real * low, imag * low)
        # With an odd stride the two halves of the row's spectrum differ. Separating the even and
        # odd samples, filtering and packing them again mixes each frequency with its opposite.
        high = spectrum_tensor([*eigenvalues, width.eigenvalues(modes + len(modes))], self.dtype)
        angles = modes * math.pi / len(modes)
        sin, cos = (ops.convert_to_tensor(f(angles), self.dtype) for f in (np.sin, np.cos))
        own, other = (low + high) / 2 - (low - high) / 2 * sin, (low - high) / 2 * cos
        for axis, count in enumerate(z.shape[1:], start=1):
            z = ops.take(z, -np.arange(count) % count, axis)
        return backend.to_complex(
            own * real + other * ops.imag(z), own * imag + other * ops.real(z)
        )
