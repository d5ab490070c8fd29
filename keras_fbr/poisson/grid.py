"""Moving maps onto the solver's grid and back. Each `write` is the transpose of its `read`."""

from dataclasses import dataclass

from keras import ops

from keras_fbr import arrays
from keras_fbr.arrays import Widths, along, xp
from keras_fbr.backend import Tensor


@dataclass(frozen=True)
class Grid:
    """The pixels of a channels-last map, and `margin` more points at the end of each axis."""

    spacing: tuple[float, ...]
    # Whether each axis is a ring.
    wraps: tuple[bool, ...]
    margin: int = 0
    # Index, on every axis, of the point where potentials are zero (Algorithm B).
    corner: int | None = None
    # Whether XLA for the CPU will compile the steps.
    is_compiled: bool = False

    @property
    def rank(self) -> int:
        return len(self.spacing)

    @property
    def axes(self) -> range:
        return range(1, self.rank + 1)

    def crop(self, x: Tensor, axis: int = 0, before: int = 0, after: int = 0) -> Tensor:
        """Drop the margin, and along `axis` also `before` and `after` more points."""
        widths = self._widths(axis, before, after)
        return arrays.crop(x, widths) if any(map(any, widths)) else x

    def pad(self, x: Tensor, axis: int = 0, before: int = 0, after: int = 0) -> Tensor:
        """The transpose of `crop`."""
        widths = self._widths(axis, before, after)
        return arrays.pad(x, widths) if any(map(any, widths)) else x

    def _widths(self, axis: int, before: int, after: int) -> list[tuple[int, int]]:
        widths = [
            (before, self.margin + after) if a == axis else (0, self.margin) for a in self.axes
        ]
        return [*widths, (0, 0)]

    def difference(self, x: Tensor, axis: int) -> Tensor:
        """The forward difference at each pixel."""
        if self.margin:
            steps = self.crop(x, axis, 1, -1) - self.crop(x)
        elif self.wraps[axis - 1]:
            # LiteRT has slices, and no roll.
            steps = xp.concat([self.crop(x, axis, 1, 0), x[along(axis, 0, 1)]], axis=axis) - x
        else:
            steps = self.pad(self.crop(x, axis, 1, 0) - self.crop(x, axis, 0, 1), axis, 0, 1)
        return self._over_spacing(steps, axis)

    def difference_transposed(self, x: Tensor, axis: int) -> list[tuple[int, Tensor, Widths]]:
        """The transpose of `difference`, as the terms of a `padded_sum`."""
        x = self._over_spacing(x, axis)
        if self.margin:
            return [(1, x, self._widths(axis, 1, -1)), (-1, x, self._widths(axis, 0, 0))]
        inner = self.crop(x, axis, 0, 1)
        ahead = (1, inner, self._widths(axis, 1, 0))
        if not self.wraps[axis - 1]:
            return [ahead, (-1, inner, self._widths(axis, 0, 1))]
        around = (1, x[along(axis, -1, None)], self._widths(axis, 0, arrays.shape(x)[axis] - 1))
        return [ahead, around, (-1, x, self._widths(axis, 0, 0))]

    def _over_spacing(self, x: Tensor, axis: int) -> Tensor:
        return x if self.spacing[axis - 1] == 1 else x / self.spacing[axis - 1]


def read_gradient(grid: Grid, potential: Tensor) -> Tensor:
    """Forward differences in blocks: along width, then height, then depth."""
    blocks = [grid.difference(potential, axis) for axis in reversed(grid.axes)]
    if not grid.is_compiled:
        return xp.concat(blocks, axis=-1)
    # XLA vectorizes this sum, and not a concatenation along the last axis.
    count, spatial = potential.shape[-1], [(0, 0)] * grid.rank
    widths = [[*spatial, (i * count, (grid.rank - 1 - i) * count)] for i in range(grid.rank)]
    return arrays.padded_sum([(1, x, w) for x, w in zip(blocks, widths, strict=True)])


def write_gradient(grid: Grid, field: Tensor) -> Tensor:
    """Minus the divergence."""
    count = field.shape[-1] // grid.rank
    terms = []
    for block, axis in enumerate(reversed(grid.axes)):
        terms += grid.difference_transposed(field[..., block * count : (block + 1) * count], axis)
    return arrays.padded_sum(terms)


def read_potential(grid: Grid, potential: Tensor) -> Tensor:
    """The end of Algorithm B: subtract the value at the padded corner, and crop."""
    if grid.corner is None:
        return grid.crop(potential)
    corner = slice(grid.corner, grid.corner + 1 or None)
    return grid.crop(potential) - potential[(slice(None), *[corner] * grid.rank)]


def write_potential(grid: Grid, x: Tensor) -> Tensor:
    padded = grid.pad(x)
    if grid.corner is None:
        return padded
    widths = [(grid.corner % n, n - 1 - grid.corner % n) for n in arrays.shape(padded)[1:-1]]
    total = ops.sum(x, tuple(grid.axes), keepdims=True)
    return padded - arrays.pad(total, [*widths, (0, 0)])


def read_laplacian(grid: Grid, x: Tensor) -> Tensor:
    return -grid.crop(x)


def write_laplacian(grid: Grid, laplacian: Tensor) -> Tensor:
    """Negated, because the methods invert minus the Laplacian."""
    return grid.pad(-laplacian)
