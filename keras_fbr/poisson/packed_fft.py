"""The FFT method on rings with an even number of channels: one complex transform an example.

A row of a channels-last map interleaves its channels. Convolving each channel along the row is
convolving the whole row with a dilated kernel, whose spectrum is the Green's spectrum repeated.
So nothing is transposed, and each two channels ride in one complex number. Channels of an example
share rounding errors and NaNs; examples share nothing.
"""

from collections.abc import Sequence
from functools import partial

from keras_fbr import arrays
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor, TensorFunction
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.steps import Alone
from keras_fbr.poisson.transforms import by_axis


class PackedFFT:
    """Inverts minus the Laplacian on a grid of `channels` channels, by equation 4."""

    def __init__(
        self, axes: Sequence[Axis], channels: int, green: Green, dtype: str, context: Context
    ) -> None:
        self.context = context
        self.shape = (-1, *(axis.period for axis in axes), channels)
        self.lengths = [*self.shape[1:-2], axes[-1].period * (channels // 2)]
        pairs = zip(axes, self.lengths, strict=True)
        self.spectrum = green.on_device([a.eigenvalues(a.count(n)) for a, n in pairs], dtype)

    def steps(self, screening: None) -> list[TensorFunction]:
        casts = self.context.may_cast_memory
        fft = partial(by_axis, in_pieces=True) if self.context.xla_on_cpu else arrays.fft
        return [
            Alone(lambda x: xp.reshape(x, (-1, *self.lengths, 2))),
            Alone(arrays.cast_memory) if casts else _pack,
            Alone(partial(fft, "fft", lengths=self.lengths)),
            lambda z: arrays.scale(z, self.spectrum(screening)),
            Alone(partial(fft, "ifft", lengths=self.lengths)),
            Alone(arrays.cast_memory) if casts else _unpack,
            Alone(lambda pairs: xp.reshape(pairs, self.shape)),
        ]


def _pack(pairs: Tensor) -> Tensor:
    return arrays.to_complex(pairs[..., 0], pairs[..., 1])


def _unpack(z: Tensor) -> Tensor:
    return xp.stack([arrays.real(z), arrays.imaginary(z)], -1)
