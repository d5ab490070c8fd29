"""`reconstruct`: least squares with any weights, values and mask."""

import math
from functools import reduce

import numpy as np
from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_integer, check_strength
from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.domain import Domain, Spacing
from keras_fbr.poisson.functions import on_maps
from keras_fbr.poisson.operators import GRADIENT
from keras_fbr.poisson.weighted.arrays import largest
from keras_fbr.poisson.weighted.implicit import differentiable_minimum
from keras_fbr.poisson.weighted.iteration import Problem
from keras_fbr.poisson.weighted.stencil import following

TOLERANCE, MAX_ITERATIONS = 1e-3, 10_000


def reconstruct(
    field: Tensor,
    values: Tensor = None,
    confidence: Tensor = None,
    weights: Tensor = None,
    mask: Tensor = None,
    *,
    spacing: Spacing = 1.0,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    data_format: str | None = None,
) -> Tensor:
    """The `u` that minimizes `Σ weights · (∇u − field)² + Σ confidence · (u − values)²`.

    The differences are those of `gradient(u, boundary="neumann")`. A connected part that no value
    anchors has zero mean. Gradients reach the first four arguments. The arrays after `field`
    broadcast, and may also have just the spatial shape.

    Args:
        field: `(batch, *size, 2 * channels)` as `gradient` makes it; 3 times in 3-D. It may be
            NaN where it has no weight.
        values: What `u` should be near. They may be NaN or masked where they have no confidence.
        confidence: Zero or more, and 1 by default. Infinity fixes a pixel. A single number holds
            wherever `values` is not NaN.
        weights: Zero or more, for each entry of the field. By default 1.
        mask: Only the pixels where it is not zero, and the differences between them, count. `u` is
            0 elsewhere.
        spacing: The distance between pixels, or a tuple of one for each axis.
        tolerance: The error allowed, as a share of the largest value of `u`.
        max_iterations: A solve that needs more raises an error. Code compiled with XLA cannot
            raise one, and returns NaN for that channel of that example.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras's setting.

    Returns:
        `(batch, *size, channels)`.

    Example:

    >>> ends = np.array([1, np.nan, np.nan, 4]).reshape(1, 1, 4, 1)
    >>> u = keras_fbr.poisson.reconstruct(np.zeros((1, 1, 4, 2)), ends, confidence=np.inf)
    >>> keras.ops.convert_to_numpy(u).ravel().round(2).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    check_settings(spacing, tolerance, max_iterations)
    data_format = maps.resolve_data_format(data_format)
    if values is None and confidence is not None:
        raise ValueError("`confidence` needs `values` to be confident of. Received: values=None")
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), math.nan)

    def solve(field: Tensor) -> Tensor:
        rank = len(field.shape) - 2
        pixels = ops.zeros_like(field[..., : field.shape[-1] // rank])

        def spread(name: str, x: Tensor, default: float, like: Tensor) -> Tensor:
            return maps.broadcast(name, default if x is None else x, like, data_format)

        known = spread("values", values, math.nan, pixels)
        trust = spread("confidence", confidence, 1.0, pixels)
        if confidence is None or not np.shape(confidence):
            trust = ops.where(ops.isnan(known), pixels, trust)
        problem = _problem(
            _systems(field, rank),
            _systems(known)[0],
            _systems(trust)[0],
            _systems(spread("weights", weights, 1.0, field), rank),
            _systems(spread("mask", mask, 1.0, pixels) != 0)[0],
            Domain("neumann", 0, spacing).grid(rank, margin=0).spacing,
        )
        u = differentiable_minimum(problem, tolerance, max_iterations)[0]
        return ops.moveaxis(ops.reshape(u, (-1, pixels.shape[-1], *ops.shape(u)[1:])), 1, -1)

    return on_maps(solve, "field", field, GRADIENT, data_format)


def check_settings(spacing: Spacing, tolerance: float, max_iterations: int) -> Spacing:
    """Return the spacing in plain floats."""
    check_integer("max_iterations", max_iterations, minimum=1)
    if not 0 < check_strength("tolerance", tolerance) < 1:
        raise ValueError(f"`tolerance` must lie between 0 and 1. Received: tolerance={tolerance}")
    return Domain("neumann", 0, spacing).spacing


def _systems(x: Tensor, blocks: int = 1) -> list[Tensor]:
    """Make each example and channel a system. The blocks of a field come in the array's order."""
    size = ops.shape(x)[1:-1]
    parts = reversed(ops.split(x, blocks, -1))
    return [ops.reshape(ops.moveaxis(part, -1, 1), (-1, *size)) for part in parts]


def _problem(
    field: list[Tensor],
    values: Tensor,
    confidence: Tensor,
    weights: list[Tensor],
    inside: Tensor,
    spacing: tuple[float, ...],
) -> Problem:
    """Fold the mask and the spacing into the weights, and scale the largest weight to 1."""
    zeros = ops.zeros_like(values)
    weights = [
        _checked("`weights` must be finite, and zero or more", w / step**2, lowest=0)
        for axis, (w, step) in enumerate(zip(weights, spacing, strict=True), start=1)
        for w in [ops.where(inside & following(inside, axis), w, zeros)]
    ]
    field = [
        _checked("`field` must be finite where it has weight", _used(component, w) * step)
        for component, w, step in zip(field, weights, spacing, strict=True)
    ]
    confidence = ops.where(inside, confidence, zeros)
    confidence = _checked("`confidence` must be zero or more", confidence, 0, may_be_infinite=True)
    values = _checked(
        "`values` must be finite where they have confidence", _used(values, confidence)
    )
    strongest = largest(reduce(ops.maximum, weights))
    scale = ops.stop_gradient(ops.where(strongest > 0, strongest, ops.ones_like(strongest)))
    return Problem(field, [w / scale for w in weights], values, confidence / scale, zeros)


def _used(x: Tensor, weight: Tensor) -> Tensor:
    """Replace what is not finite and has no weight. The rest decides that weight's gradient."""
    return ops.where(ops.isfinite(x) | (weight != 0), x, ops.zeros_like(x))


def _checked(
    rule: str, x: Tensor, lowest: float = -math.inf, may_be_infinite: bool = False
) -> Tensor:
    """Raise an error if `x` breaks the rule, or where that is not possible, make it NaN."""
    is_valid = (x >= lowest) if may_be_infinite else (x >= lowest) & ops.isfinite(x)
    backend.require(ops.all(is_valid), f"{rule}. Received: an entry that is not")
    return ops.where(is_valid, x, math.nan)
