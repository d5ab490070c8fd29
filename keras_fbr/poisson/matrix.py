"""The matrix method: real products along each axis, which every runtime can run."""

import contextlib
import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor, TensorFunction
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.products import Products
from keras_fbr.poisson.steps import Alone

# Line inverses save one product, and must be read whole on each call. They pay up to this many
# entries for each channel that shares them. Counting at most 10 channels caps them at 10 MB.
LINE_ENTRIES = 250_000


class MatrixMethod:
    """Inverts minus the Laplacian at the pixels and at the offsets `outside`, past their end.

    The matrices have columns for those points only, which folds padding and cropping into them.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        outside: tuple[int, ...],
        channels: int,
        green: Green,
        context: Context,
        products: Products,
    ) -> None:
        self.channels, self.context, self.products = channels, context, products
        self.extents = [axis.size + len(outside) for axis in axes]
        self.modes = [axis.grid_size for axis in axes]
        self.known = all(axis.known for axis in axes)
        entries = math.prod(self.modes[:-1]) * self.extents[-1] ** 2 if self.known else math.inf
        by_lines = green.screening is not None and entries <= LINE_ENTRIES * min(channels, 10)
        self.lines = None
        if by_lines:
            self.lines = products.constant(_line_inverses(tuple(axes), outside, green))
        bases = [products.constant(basis_of(a, outside)) for a in axes[: len(axes) - by_lines]]
        self.bases = [(basis, arrays.transpose(basis, (1, 0))) for basis in bases]
        eigenvalues = [axis.eigenvalues(axis.modes) for axis in axes]
        self.spectrum = green.on_device(eigenvalues, products.dtype)
        # With examples and channels as columns, each product is large and needs no transpose.
        rank = len(axes)
        self.order = [*range(1, rank), *([rank, 0, rank + 1] if by_lines else [0, rank + 1, rank])]
        self.original_order = np.argsort(self.order).tolist()

    def steps(self, screening: Tensor) -> list[TensorFunction]:
        return [
            partial(arrays.transpose, order=self.order),
            Alone(partial(self._invert, screening)),
            partial(arrays.transpose, order=self.original_order),
        ]

    def _invert(self, screening: Tensor, x: Tensor) -> Tensor:
        leading = list(enumerate(self.bases[: len(self.modes) - 1]))
        hints = self.known and self.context.compiles_products
        with backend.xla_hint() if hints else contextlib.nullcontext():
            for index, (basis, _) in leading:
                x = self._multiply(basis, x, index)
            if self.lines is None:
                x = self._invert_last_axis(x, self.spectrum(screening))
            else:
                x = self._multiply(self.lines, x, len(leading))
            for index, (_, transposed) in reversed(leading):
                x = self._multiply(transposed, x, index)
        shape = [-1, *self.extents, self.channels]
        return xp.reshape(x, [shape[axis] for axis in self.order])

    def _multiply(self, matrix: Tensor, x: Tensor, index: int) -> Tensor:
        """Multiply along axis `index`. The axes before it hold modes."""
        # The first axis is faster as a product of rank 2, which crashes LiteRT's converter.
        outer = [math.prod(self.modes[:index])] if index or self.context.exportable else []
        return self.products.matmul(matrix, xp.reshape(x, (*outer, arrays.shape(matrix)[-1], -1)))

    def _invert_last_axis(self, x: Tensor, spectrum: Tensor) -> Tensor:
        (basis, transposed), modes = self.bases[-1], self.modes[-1]
        lines = math.prod(self.modes[:-1])
        x = self.products.matmul(xp.reshape(x, (-1, self.extents[-1])), transposed)
        if len(spectrum.shape) == len(self.modes):
            x = xp.reshape(x, (lines, -1, modes)) * xp.reshape(spectrum, (-1, 1, modes))
        else:
            spectra = xp.reshape(spectrum, (self.channels, 1, -1, modes))
            x = xp.reshape(x, (lines, -1, self.channels, modes))
            x = x * arrays.transpose(spectra, (2, 1, 0, 3))
        return self.products.matmul(xp.reshape(x, (-1, modes)), basis)


def basis_of(axis: Axis, outside: tuple[int, ...]) -> Tensor:
    return _known_basis(axis, outside) if axis.known else axis.basis(outside)


# These cache NumPy arrays: a cached tensor would belong to the graph that first needed it.


@lru_cache(maxsize=8)
def _known_basis(axis: Axis, outside: tuple[int, ...]) -> np.ndarray:
    return axis.basis(outside)


@lru_cache(maxsize=8)
def _line_inverses(axes: tuple[Axis, ...], outside: tuple[int, ...], green: Green) -> np.ndarray:
    """Transform, spectrum and inverse transform of the last axis, as one matrix for each line."""
    basis = _known_basis(axes[-1], outside)
    spectrum = green.spectrum([axis.eigenvalues(axis.modes) for axis in axes], green.screening, np)
    return (basis.T * spectrum.reshape(-1, 1, len(basis))) @ basis
