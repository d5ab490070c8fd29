"""The FFT method for any boundary: real transforms of each channel of each example.

Dirichlet axes go through a sine transform one at a time. The others go through one FFT together,
as rings: axes whose last point is next to their first. `cosines.py` makes a ring of a Neumann axis.
Between the transforms, an array is `(batch, channels, *Dirichlet axes, *rings)`.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor, TensorFunction
from keras_fbr.poisson.axes import Axis, Dirichlet, Neumann, Padded
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.cosines import Cosines
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.steps import Alone
from keras_fbr.poisson.transforms import by_axis


class RealFFT:
    """Inverts minus the Laplacian on a grid of `channels` channels, by equation 4."""

    def __init__(
        self, axes: Sequence[Axis], channels: int, green: Green, dtype: str, context: Context
    ) -> None:
        # A Neumann axis in last place keeps two modes in the parts of one complex number, which a
        # periodic axis before it would mix. So Neumann axes come first.
        kinds = [Neumann, Padded, Dirichlet]
        places = sorted(range(len(axes)), key=lambda i: kinds.index(type(axes[i])))
        axes = [axes[i] for i in places]
        self.order = [0, len(axes) + 1, *(i + 1 for i in places)]
        self.original_order = np.argsort(self.order).tolist()
        self.shape = (-1, channels, *(axis.grid_size for axis in axes))
        self.sines = [axis for axis in axes if isinstance(axis, Dirichlet)]
        rings = axes[: len(axes) - len(self.sines)]
        self.lengths = [axis.grid_size for axis in rings]
        modes = [a.count(n) for a, n in zip(rings, self.lengths[:-1], strict=False)]
        modes += [axis.count(axis.grid_size // 2 + 1) for axis in rings[-1:]]
        self.cosines = [
            Cosines(axis, modes[i], len(rings) - 1 - i, dtype)
            for i, axis in enumerate(rings)
            if isinstance(axis, Neumann)
        ]
        # Without rings, the axis that was transformed last stays last.
        sines = self.sines if rings else [*self.sines[1:], self.sines[0]]
        eigenvalues = [axis.eigenvalues(axis.count(axis.size) + 1) for axis in sines]
        eigenvalues += [axis.eigenvalues(k) for axis, k in zip(rings, modes, strict=True)]
        self.spectra = [green.on_device(eigenvalues, dtype)]
        if rings and isinstance(last := rings[-1], Neumann):
            opposite = last.eigenvalues(last.as_float(last.size) - modes[-1])
            self.spectra.append(green.on_device([*eigenvalues[:-1], opposite], dtype))
        # TensorFlow has no gradient of its own for a real transform of three axes.
        needs_gradient = green.screening is None or context.exportable
        lacks_gradient = needs_gradient and len(rings) == 3 and backend.TENSORFLOW
        stepwise = partial(by_axis, in_pieces=context.xla_on_cpu)
        self.fft = stepwise if lacks_gradient or context.xla_on_cpu else arrays.fft

    def steps(self, screening: Tensor) -> list[TensorFunction]:
        there: list[TensorFunction] = []
        back: list[TensorFunction] = []
        for axis in self.sines:
            there = [*self._sine_transform(axis), partial(_move, -1, 2), *there]
            back += [partial(_move, 2, -1), *self._sine_transform(axis)]
        if self.lengths:
            middle = self._around_rings(partial(self._filter, screening))
        else:  # The axis that is transformed last can stay in place.
            there, middle, back = there[:-1], [lambda x: x * self.spectra[0](screening)], back[1:]
        start = partial(arrays.transpose, order=self.order)
        return [start, *there, *middle, *back, self._restore]

    def _sine_transform(self, axis: Axis) -> list[TensorFunction]:
        """Twice this is the identity times a quarter of the axis's period."""
        widths = [*[(0, 0)] * (len(self.shape) - 2), (1, axis.size + 1)]
        return [
            partial(arrays.pad, widths=widths),
            Alone(partial(self.fft, "rfft", lengths=[axis.period])),
            lambda z: arrays.imaginary(z)[..., 1:-1],
        ]

    def _around_rings(self, in_spectrum: TensorFunction) -> list[TensorFunction]:
        return [
            *(partial(axis.reorder, "fold") for axis in self.cosines),
            Alone(partial(self.fft, "rfft", lengths=self.lengths)),
            *(axis.from_ring for axis in self.cosines),
            in_spectrum,
            *(axis.to_ring for axis in reversed(self.cosines)),
            Alone(partial(self.fft, "irfft", lengths=self.lengths)),
            *(partial(axis.reorder, "unfold") for axis in self.cosines),
        ]

    def _filter(self, screening: Tensor, z: Tensor) -> Tensor:
        own, *opposite = (spectrum(screening) for spectrum in self.spectra)
        if not opposite:
            return arrays.scale(z, own)
        return arrays.to_complex(arrays.real(z) * own, arrays.imaginary(z) * opposite[0])

    def _restore(self, x: Tensor) -> Tensor:
        if self.sines:
            quarters = math.prod(axis.as_float(axis.period) / 4 for axis in self.sines)
            x = x / (quarters if isinstance(quarters, float) else arrays.cast(quarters, x.dtype))
        # At unknown sizes, TensorFlow's transforms forget the number of channels.
        return arrays.transpose(xp.reshape(x, self.shape), self.original_order)


def _move(source: int, target: int, x: Tensor) -> Tensor:
    order = list(range(len(x.shape)))
    order.insert(target % len(x.shape), order.pop(source))
    return arrays.transpose(x, order)
