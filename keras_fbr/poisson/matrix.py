"""The matrix method: real products along each axis, which every runtime can run."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from keras import ops

from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.products import Products

# Line inverses save one product, and must be read whole on each call. They pay up to this many
# entries for each channel that shares them. Counting at most 10 channels caps them at 10 MB.
LINE_INVERSE_ENTRIES = 250_000


class MatrixMethod:
    """Inverts minus the Laplacian at the pixels and at the offsets `beyond` their end.

    The matrices have columns for those points only, which folds padding and cropping into them.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        beyond: Sequence[int],
        channels: int,
        green: Green,
        exportable: bool,
        products: Products,
    ) -> None:
        self.axes, self.beyond = tuple(axes), tuple(beyond)
        self.channels, self.exportable = channels, exportable
        self.green, self.products = green, products
        self.extents = [axis.size + len(beyond) for axis in axes]
        self.modes = [axis.grid_size for axis in axes]
        is_known = isinstance(green.screening, float) and all(axis.known for axis in axes)
        self.by_lines = is_known and (
            math.prod(self.modes[:-1]) * self.extents[-1] ** 2
            <= LINE_INVERSE_ENTRIES * min(channels, 10)
        )
        # With examples and channels as columns, each product is large and needs no transpose.
        rank = len(axes)
        tail = [rank, 0, rank + 1] if self.by_lines else [0, rank + 1, rank]
        self.order = [*range(1, rank), *tail]

    def arrange(self, x: Tensor) -> Tensor:
        return ops.transpose(x, self.order)

    def restore(self, x: Tensor) -> Tensor:
        return ops.transpose(x, np.argsort(self.order).tolist())

    def invert(self, x: Tensor) -> Tensor:
        shape = [-1, *self.extents, self.channels]
        bases = [self._basis(axis) for axis in self.axes[:-1]]
        for index, basis in enumerate(bases):
            x = self._multiply(basis, x, index)
        x = self._invert_lines(x) if self.by_lines else self._invert_last_axis(x)
        for index, basis in reversed(list(enumerate(bases))):
            x = self._multiply(ops.transpose(basis), x, index)
        return ops.reshape(x, [shape[axis] for axis in self.order])

    def _basis(self, axis: Axis) -> Tensor:
        return self.products.constant(basis_of(axis, self.beyond))

    def _multiply(self, matrix: Tensor, x: Tensor, index: int) -> Tensor:
        """Multiply along axis `index`. The axes before it hold modes."""
        # The first axis is faster as a product of rank 2, which crashes LiteRT's converter.
        outer = [math.prod(self.modes[:index])] if index or self.exportable else []
        return self.products.matmul(matrix, ops.reshape(x, (*outer, ops.shape(matrix)[-1], -1)))

    def _invert_lines(self, x: Tensor) -> Tensor:
        inverses = _line_inverses(self.axes, self.beyond, self.green)
        return self._multiply(self.products.constant(inverses), x, len(self.axes) - 1)

    def _invert_last_axis(self, x: Tensor) -> Tensor:
        basis, modes = self._basis(self.axes[-1]), self.modes[-1]
        eigenvalues = [axis.eigenvalues(axis.modes) for axis in self.axes]
        spectrum = self.green.tensor(eigenvalues, self.products.dtype)
        x = self.products.matmul(ops.reshape(x, (-1, self.extents[-1])), ops.transpose(basis))
        lines = math.prod(self.modes[:-1])
        if isinstance(self.green.screening, float):
            x = ops.reshape(x, (lines, -1, modes)) * ops.reshape(spectrum, (-1, 1, modes))
        else:
            spectra = ops.transpose(
                ops.reshape(spectrum, (self.channels, 1, -1, modes)), (2, 1, 0, 3)
            )
            x = ops.reshape(x, (lines, -1, self.channels, modes)) * spectra
        return self.products.matmul(ops.reshape(x, (-1, modes)), basis)


def basis_of(axis: Axis, beyond: tuple[int, ...]) -> Tensor:
    return _known_basis(axis, beyond) if axis.known else axis.basis(beyond)


# These cache NumPy arrays: a cached tensor would belong to the graph that first needed it.


@lru_cache(maxsize=8)
def _known_basis(axis: Axis, beyond: tuple[int, ...]) -> np.ndarray:
    return axis.basis(beyond)


@lru_cache(maxsize=8)
def _line_inverses(axes: tuple[Axis, ...], beyond: tuple[int, ...], green: Green) -> np.ndarray:
    """Transform, spectrum and inverse transform of the last axis, as one matrix for each line."""
    basis = _known_basis(axes[-1], beyond)
    spectrum = green.spectrum([axis.eigenvalues(axis.modes) for axis in axes], np)
    return (basis.T * spectrum.reshape(-1, 1, len(basis))) @ basis
