"""The matrix method for large maps and for export: a field goes to its spectrum and back.

The other methods form the potential, which outgrows its gradient by the size of the map, and
rounds that much more. Here each product is orthogonal, at the price of one for each component.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from keras import ops

from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import basis_of
from keras_fbr.poisson.operators import Operator
from keras_fbr.poisson.products import Products


def apply_in_spectrum(
    operator: Operator,
    grid: Grid,
    axes: Sequence[Axis],
    outside: tuple[int, ...],
    green: Green,
    products: Products,
    x: Tensor,
    screening: Tensor,
) -> Tensor:
    """`grid` and `outside` are for the operator's ends that are not fields."""
    rank = len(axes)
    # Each end takes the root of the spectrum, so that no constant overflows float16.
    eigenvalues = [axis.eigenvalues(axis.modes) for axis in axes]
    root = ops.sqrt(green.on_device(eigenvalues, ops.dtype(x))(screening))

    def matrices(along: int | None) -> list[Tensor]:
        if along is None:
            return [products.constant(basis_of(axis, outside)) for axis in axes]
        return [
            products.constant(_slopes(a) if i == along else basis_of(a, ()))
            for i, a in enumerate(axes)
        ]

    def gain(along: int) -> Tensor:
        roots = ops.convert_to_tensor(axes[along].roots(axes[along].modes), ops.dtype(x))
        return root * ops.reshape(roots, (-1, *[1] * (rank - 1 - along)))

    # The first block of a field runs along the last axis.
    components = list(reversed(range(rank)))
    if operator.source.is_field:
        blocks = ops.split(x, operator.source.block_count(rank), -1)[-rank:]
        first, *others = (
            gain(along) * _to_spectrum(products, block, matrices(along))
            for block, along in zip(blocks, components, strict=True)
        )
        spectrum = sum(others, first)
    else:
        spectrum = root * _to_spectrum(products, operator.source.write(grid, x), matrices(None))
    if operator.target.is_field:
        blocks = [
            _to_pixels(products, gain(along) * spectrum, matrices(along)) for along in components
        ]
        y = ops.concatenate(blocks, -1)
    else:
        y = operator.target.read(grid, _to_pixels(products, root * spectrum, matrices(None)))
    return operator.with_image(y, x)


def _to_spectrum(products: Products, x: Tensor, matrices: list[Tensor]) -> Tensor:
    """From `(batch, *size, channels)` to `(batch, channels, *modes)`."""
    for matrix in matrices:
        x = _multiply(products, ops.moveaxis(x, 1, -1), ops.transpose(matrix))
    return x


def _to_pixels(products: Products, x: Tensor, matrices: list[Tensor]) -> Tensor:
    for matrix in reversed(matrices):
        x = ops.moveaxis(_multiply(products, x, matrix), -1, 1)
    return x


def _multiply(products: Products, x: Tensor, matrix: Tensor) -> Tensor:
    rows, columns = ops.shape(matrix)
    product = products.matmul(ops.reshape(x, (-1, rows)), matrix)
    return ops.reshape(product, (-1, *ops.shape(x)[1:-1], columns))


_known_slopes: Callable[[Axis], np.ndarray] = lru_cache(maxsize=4)(Axis.slopes)


def _slopes(axis: Axis) -> Tensor:
    return _known_slopes(axis) if axis.known else axis.slopes()
