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
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.green import Green

# XLA's FFT for the CPU stays on the calling thread below this many numbers, and for a single row.
ONE_THREAD_SIZE = 2**15


def fft_in_pieces(z: Tensor, inverse: bool = False) -> Tensor:
    """`backend.fft`, in pieces too small to be shared among threads.

    A larger transform hands work to XLA's thread pool and blocks a thread of that pool to wait.
    Parallel branches can block every thread that way, for good.
    """
    for _ in z.shape[1:]:
        z = ops.moveaxis(z, 1, -1)
        *others, length = size = ops.shape(z)[1:]
        rows = math.prod(others)
        # One row, or fewer numbers than the limit. Unknown sizes have no `max`.
        most_rows = 1 + (ONE_THREAD_SIZE - 1) // (2 * length)
        pieces = 1 + rows // most_rows
        each = (rows + pieces - 1) // pieces
        z = ops.pad(ops.reshape(z, (-1, rows, length)), [(0, 0), (0, pieces * each - rows), (0, 0)])
        z = ops.map(partial(backend.fft, inverse=inverse), ops.reshape(z, (-1, each, length)))
        z = ops.reshape(ops.reshape(z, (-1, pieces * each, length))[:, :rows], (-1, *size))
    return z


class FFTMethod:
    """Inverts minus the Laplacian on a grid of `channels` channels."""

    def __init__(
        self, axes: Sequence[Axis], channels: int, green: Green, dtype: str, context: Context
    ) -> None:
        self.axes, self.green, self.dtype, self.context = axes, green, dtype, context
        # Channels that differ in their screening cannot share a row, so each becomes an example.
        self.apart = 0 if isinstance(green.screening, float) else channels
        self.channels = channels = 1 if self.apart else channels
        width = axes[-1]
        known = all(axis.known for axis in axes)
        even_rows = channels % 2 == 0 or (known and width.period % 2 == 0)
        self.stride = channels if even_rows else channels + 1
        self.periods = [axis.period for axis in axes]
        self.row_length = width.period * self.stride // 2

    def arrange(self, x: Tensor) -> Tensor:
        if self.apart:
            x = ops.reshape(ops.moveaxis(x, -1, 1), (-1, *ops.shape(x)[1:-1], 1))
        for index, axis in enumerate(self.axes, start=1):
            x = axis.extend(x, index)
        if self.stride == self.channels:
            return x
        return ops.pad(x, [(0, 0)] * (len(self.axes) + 1) + [(0, 1)])

    def restore(self, x: Tensor) -> Tensor:
        # Two slices, because one with an unknown bound would lose the number of channels.
        window = [slice(axis.grid_size) for axis in self.axes]
        x = x[(slice(None), *window)][..., : self.channels]
        if self.apart:
            return ops.moveaxis(ops.reshape(x, (-1, self.apart, *ops.shape(x)[1:-1])), 1, -1)
        return x

    def invert(self, x: Tensor) -> Tensor:
        if (self.context.native or self.context.xla_on_cpu) and not self.apart:
            # Higher derivatives could pass neither a cast of memory nor the loop over pieces.
            return backend.with_gradient(self._invert, self.invert, x)
        return self._invert(x)

    def _invert(self, x: Tensor) -> Tensor:
        native = self.context.native and not self.apart
        fft = fft_in_pieces if self.context.xla_on_cpu else backend.fft
        pairs = ops.reshape(x, (-1, *self.periods[:-1], self.row_length, 2))
        z = backend.cast_memory(pairs) if native else backend.fuse(_pack, pairs)
        z = fft(backend.fuse(self._multiply, fft(z)), inverse=True)
        pairs = backend.cast_memory(z) if native else backend.fuse(_unpack, z)
        return ops.reshape(pairs, (-1, *self.periods, self.stride))

    def _multiply(self, z: Tensor) -> Tensor:
        *leading, width = self.axes
        eigenvalues = [axis.eigenvalues(axis.count(axis.period)) for axis in leading]
        modes = width.count(self.row_length)

        def spectrum(modes: Tensor) -> Tensor:
            all_values = [*eigenvalues, width.eigenvalues(modes)]
            values = self.green.tensor(all_values, self.dtype)
            if not self.apart:
                return values
            return ops.take(values, ops.arange(ops.shape(z)[0]) % self.apart, axis=0)

        low = spectrum(modes)
        if self.stride % 2 == 0:
            return backend.to_complex(ops.real(z) * low, ops.imag(z) * low)
        return _multiply_halves(z, low, spectrum(modes + len(modes)))


def _multiply_halves(z: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Filter real rows, packed in `z` by even and odd samples, whose two half spectra differ.

    Each frequency of `z` and its opposite are a rotation of one frequency from each half. Those are
    formed before they are multiplied: merged factors would amplify the high half's rounding error.
    """
    opposite = z
    for axis, count in enumerate(z.shape[1:], start=1):
        opposite = ops.take(opposite, -np.arange(count) % count, axis)
    angles = np.pi * (np.arange(z.shape[-1]) / z.shape[-1] / 2 + 1 / 4)
    cos, sin = (ops.convert_to_tensor(f(angles), ops.dtype(low)) for f in (np.cos, np.sin))

    def filtered(own: Tensor, other: Tensor) -> Tensor:
        return cos * (low * (cos * own + sin * other)) + sin * (high * (sin * own - cos * other))

    real, imag = ops.real(z), ops.imag(z)
    return backend.to_complex(
        filtered(real, ops.imag(opposite)), filtered(imag, ops.real(opposite))
    )


def _pack(pairs: Tensor) -> Tensor:
    return backend.to_complex(pairs[..., 0], pairs[..., 1])


def _unpack(z: Tensor) -> Tensor:
    return ops.stack([ops.real(z), ops.imag(z)], -1)
