"""Array operations on a stack of systems, each a map of one channel."""

import contextlib
import math
from collections.abc import Sequence

from keras_fbr import arrays
from keras_fbr.arrays import xp
from keras_fbr.backend import JAX, TENSORFLOW, Tensor

if JAX:
    import jax


def float64_allowed() -> contextlib.AbstractContextManager:
    return jax.enable_x64(True) if JAX else contextlib.nullcontext()


def window(x: Tensor, *slices: slice) -> Tensor:
    return x[(slice(None), *slices)]


def total(x: Tensor) -> Tensor:
    """The sum over each system's pixels, in a shape that broadcasts against `x`."""
    return arrays.total(x, _pixel_axes(x), keepdims=True)


def largest(x: Tensor) -> Tensor:
    """As `total`, for the maximum."""
    return (xp.reduce_max if TENSORFLOW else xp.amax)(x, _pixel_axes(x), keepdims=True)


def _pixel_axes(x: Tensor) -> Sequence[int]:
    return tuple(range(1, len(x.shape)))


def over(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, or 0 where the denominator is not positive."""
    return numerator / xp.where(denominator > 0, denominator, xp.ones_like(denominator) * math.inf)


def gather(table: Tensor, index: Tensor) -> Tensor:
    return xp.gather(table, index) if TENSORFLOW else table[index]


def scatter(kind: str, table: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Combine `values` into the vector `table`, where `kind` is `"add"` or `"min"`."""
    if TENSORFLOW:
        return getattr(xp, f"tensor_scatter_nd_{kind}")(table, index[:, None], values)
    if JAX:
        return getattr(table.at[index], kind)(values)
    return table.scatter_reduce(0, index.long(), values, {"add": "sum", "min": "amin"}[kind])
