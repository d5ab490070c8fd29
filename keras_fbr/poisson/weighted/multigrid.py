"""The preconditioner: one V-cycle over grids that merge pixels in pairs along every axis.

A coarse grid's weights are sums of the fine ones, so every grid sees the mask and the values. A
rectangle's direct solve does not, and needs several times as many iterations.
"""

import itertools
from collections.abc import Iterable

from keras_fbr.arrays import pad, shape, xp
from keras_fbr.backend import Tensor, barrier
from keras_fbr.poisson.weighted.arrays import window
from keras_fbr.poisson.weighted.stencil import Stencil, add

# Two Jacobi steps of these lengths form the Chebyshev polynomial that damps rough errors best.
STEPS = (0.56, 1.39)
# For a size that is unknown until run time. Larger maps converge too, only more slowly.
USUAL_SIDE = 2048


def make_levels(stencil: Stencil) -> list[Stencil]:
    side = max(n if isinstance(n, int) else USUAL_SIDE for n in stencil.diagonal.shape[1:])
    levels = [stencil]
    for _ in range((side - 1).bit_length()):
        levels.append(_coarser(levels[-1]))
    return levels


def v_cycle(levels: list[Stencil], residual: Tensor) -> Tensor:
    """Approximate the inverse of the first level's stencil, symmetrically."""
    fine, *coarser = levels
    if not coarser:
        return residual / fine.diagonal
    x = fine.relax(barrier(STEPS[0] * residual / fine.diagonal), residual, STEPS[1])
    correction = v_cycle(coarser, barrier(_merge(fine.freedom * (residual - fine.times(x)))))
    x = barrier(x + fine.freedom * _spread(correction, x))
    return fine.relax(fine.relax(x, residual, STEPS[1]), residual, STEPS[0])


def _coarser(fine: Stencil) -> Stencil:
    # Only every other difference crosses between pairs, whose centres are twice as far apart.
    weights = fine.links[: len(fine.links) // 2]
    crossing = [_merge(weight, only_odd=[axis]) / 2 for axis, weight in enumerate(weights)]
    # However firmly a pixel is fixed, it holds its neighbours only through its weights.
    return Stencil.of(crossing, _merge(fine.confidence * fine.freedom))


def _merge(x: Tensor, only_odd: Iterable[int] = ()) -> Tensor:
    """Sum over each block of two pixels a side."""
    size = shape(x)[1:]
    x = pad(x, [(0, n % 2) for n in size])
    starts = [(1,) if axis in only_odd else (0, 1) for axis in range(len(size))]
    corners = itertools.product(*starts)
    return add(window(x, *(slice(start, None, 2) for start in corner)) for corner in corners)


def _spread(x: Tensor, like: Tensor) -> Tensor:
    """The transpose of `_merge`."""
    for axis in reversed(range(1, len(x.shape))):
        doubled = [2 * n if other == axis else n for other, n in enumerate(shape(x))]
        x = xp.reshape(xp.stack([x, x], axis + 1), doubled)
    return window(x, *map(slice, shape(like)[1:]))
