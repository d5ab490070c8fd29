"""The paper's operators, each as three steps: write to the grid, invert, read from it.

The inverse is symmetric, so the adjoint of an operator is the same steps with the ends swapped.
"""

from collections.abc import Callable
from typing import NamedTuple

from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson import grid as ends
from keras_fbr.poisson.grid import Grid


class Quantity(NamedTuple):
    """What a map holds: how to get it from the grid, and the transpose of that."""

    read: Callable[[Grid, Tensor], Tensor]
    write: Callable[[Grid, Tensor], Tensor]
    # Blocks of channels that hold one solve, in 2-D and in 3-D.
    blocks: tuple[int, int] = (1, 1)

    def block_count(self, rank: int) -> int:
        return self.blocks[rank - 2]

    @property
    def is_field(self) -> bool:
        return self.read is ends.read_gradient


def _write_after_image(grid: Grid, x: Tensor) -> Tensor:
    return ends.write_gradient(grid, x[..., x.shape[-1] // (grid.rank + 1) :])


LAPLACIAN = Quantity(ends.read_laplacian, ends.write_laplacian)
POTENTIAL = Quantity(ends.read_potential, ends.write_potential)
GRADIENT = Quantity(ends.read_gradient, ends.write_gradient, (2, 3))
# The image goes around the solver: see `Operator.with_image`.
IMAGE_AND_GRADIENT = Quantity(ends.read_gradient, _write_after_image, (3, 4))


class Operator(NamedTuple):
    source: Quantity
    target: Quantity

    @property
    def adjoint(self) -> Operator:
        return Operator(self.target, self.source)

    @property
    def takes_differences(self) -> bool:
        return self.source.is_field or self.target.is_field

    def with_image(self, y: Tensor, x: Tensor) -> Tensor:
        """The operator's output, from what its target has read and its own input `x`."""
        if self.source is IMAGE_AND_GRADIENT:
            return x[..., : y.shape[-1]] + y
        if self.target is IMAGE_AND_GRADIENT:
            return xp.concat([x, y], axis=-1)
        return y


SOLVE = Operator(LAPLACIAN, POTENTIAL)
INTEGRATE = Operator(GRADIENT, POTENTIAL)
PROJECT = Operator(GRADIENT, GRADIENT)
INTEGRATE_AND_SUM = Operator(IMAGE_AND_GRADIENT, POTENTIAL)
