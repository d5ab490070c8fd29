"""Conjugate gradients, in float64: float32 misplaces a region that hangs on weak weights."""

import math
from functools import reduce
from typing import NamedTuple

from keras import ops, tree

from keras_fbr import backend
from keras_fbr.arrays import along, cast, xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson.weighted import arrays
from keras_fbr.poisson.weighted.arrays import largest, over, total
from keras_fbr.poisson.weighted.multigrid import make_levels, v_cycle
from keras_fbr.poisson.weighted.parts import Parts
from keras_fbr.poisson.weighted.stencil import Stencil, differences, inflow

# The largest weight is 1. Float64 resolves this range around it, and zero.
WEAKEST, FIRMEST = 1e-10, 1e12
# The preconditioned residual estimates the error. It is too low by up to the weights' contrast,
# and by more where a mask has gaps that the coarse grids step over. These margins cover the rest.
MARGIN, MARGIN_WITH_GAPS = 1e-2, 1e-6


class Problem(NamedTuple):
    """Minimize ½ Σ weights·(∇u − field)² + ½ Σ confidence·(u − values)² − Σ source·u."""

    field: list[Tensor]
    weights: list[Tensor]
    values: Tensor
    confidence: Tensor
    source: Tensor


@backend.traced
def minimize(problem: Problem, tolerance: float, max_iterations: int) -> tuple[Tensor, Tensor]:
    """Return the minimum and whether all systems converged. One that did not is NaN.

    The minimum is stacked on its rounding error, which holds the slopes beside a large constant.
    """
    with arrays.float64_allowed():
        field, weights = ([cast(x, xp.float64) for x in parts] for parts in problem[:2])
        values, confidence, source = (cast(x, xp.float64) for x in problem[2:])
        weights = [_floored(w) for w in weights]
        confidence = xp.minimum(confidence, FIRMEST * xp.ones_like(confidence))
        whole, margin = _margin(weights)
        parts = Parts(weights, confidence, whole)
        source = parts.centre(source)

        def pull(u: Tensor) -> Tensor:
            return source + confidence * (values - u)

        # Starting at the firm values keeps their huge terms out of the residual.
        start = xp.where(confidence > 1, values, xp.zeros_like(values))
        start = parts.level(start, pull(start))
        misfit = [f - d for f, d in zip(field, differences(start), strict=True)]
        residual = pull(start) + inflow(weights, misfit)
        stencil = Stencil.of(weights, _floored(confidence) + cast(parts.first_pixels, xp.float64))
        change, failed = _conjugate_gradients(stencil, residual, tolerance * margin, max_iterations)
        u = start + change
        u = xp.where(confidence == FIRMEST, values, parts.level(u, pull(u)))
        rounded = backend.barrier(cast(xp.where(failed, math.nan * u, u), problem.values.dtype))
        rest = cast(u - cast(rounded, xp.float64), rounded.dtype)
        return xp.stack([rounded, rest]), ~ops.any(failed)


def _floored(x: Tensor) -> Tensor:
    return xp.where(x > 0, xp.maximum(x, WEAKEST * xp.ones_like(x)), x)


def _margin(weights: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return whether each system has no gaps, and how far under the tolerance it must go."""
    gaps = sum(
        total(cast(weight[along(axis, None, -1)] == 0, xp.float64))
        for axis, weight in enumerate(weights, start=1)
    )
    contrast = reduce(xp.maximum, [largest(over(1.0, w)) for w in weights], xp.ones_like(gaps))
    return gaps == 0, xp.where(gaps == 0, MARGIN / contrast, MARGIN_WITH_GAPS / contrast)


def _conjugate_gradients(
    stencil: Stencil, residual: Tensor, threshold: Tensor, max_iterations: int
) -> tuple[Tensor, Tensor]:
    """Return the solution, and which systems were still open at the last iteration."""
    # The preconditioner only has to be near, so float32 serves, on a residual that starts at 1.
    levels = make_levels(tree.map_structure(lambda x: cast(x, xp.float32), stencil))
    scale = largest(abs(residual))
    residual = residual / xp.where(scale == 0, xp.ones_like(scale), scale)

    def step(count: Tensor, _: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        u, residual, direction, last_product = state
        estimate = cast(v_cycle(levels, cast(residual, xp.float32)), xp.float64)
        product = total(residual * estimate)
        # A NaN compares as false. It ends its system, and reaches all of `u` through `product`.
        is_open = largest(abs(estimate)) > threshold * largest(abs(u))
        direction = estimate + over(product, last_product) * direction
        image = stencil.times(direction)
        length = over(product, total(direction * image)) * cast(is_open, xp.float64)
        u, residual = u + length * direction, residual - length * image
        return count + 1, is_open, u, residual, direction, product

    def goes_on(count: Tensor, is_open: Tensor, *_: Tensor) -> Tensor:
        return (count <= max_iterations) & ops.any(is_open)

    zeros, product = xp.zeros_like(residual), xp.zeros_like(threshold)
    state = ops.zeros((), "int32"), product == 0, zeros, residual, zeros, product
    _, is_open, u, *_ = backend.while_loop(goes_on, step, state)
    return scale * u, is_open
