"""Equations 8 and 9: each slice's nearest filter, and its distance from that filter.

Slices are the columns of the kernel reshaped to `(pixels, -1)`. Filters are float64 rows.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.backend import Tensor
from keras_fbr.banks.lookup import unit_norm
from keras_fbr.regularizers.strength import widened

# Slices are scored a block at a time, which bounds memory and keeps the scores in the cache.
SCORES_PER_BLOCK = 2**22
# Makes any real difference between two scores larger than any index.
GAP_WEIGHT = 1e30


def distance(kernel: Tensor, filters: np.ndarray, scaled: bool) -> Tensor:
    """Return the sum of the slices' squared distances from their nearest filters."""
    return _compiled(_distance, tuple(kernel.shape), filters.tobytes(), scaled)(widened(kernel))


def nearest(kernel: Tensor, filters: np.ndarray, scaled: bool) -> tuple[Tensor, Tensor]:
    """Return each slice's filter index, `(in, out)`, and the kernel made of those filters."""
    return _compiled(_nearest, tuple(kernel.shape), filters.tobytes(), scaled)(widened(kernel))


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable, shape: tuple[int, ...], filters: bytes, scaled: bool) -> Callable:
    """Compile for one bank: XLA's search is twice as fast when the filters are constants."""
    rows = np.frombuffer(filters, "float64").reshape(-1, math.prod(shape[:-2]))
    rows = unit_norm(rows) if scaled else rows
    # TensorFlow would take closures of one code for one function, and warn that it retraces.
    return backend.compiled(functools.partial(function, rows, scaled))


def _distance(rows: np.ndarray, scaled: bool, kernel: Tensor) -> Tensor:
    # Unlike the scores, the difference itself is exactly zero on a bank filter.
    return ops.sum(ops.square(kernel - _nearest(rows, scaled, kernel)[1]))


def _nearest(rows: np.ndarray, scaled: bool, kernel: Tensor) -> tuple[Tensor, Tensor]:
    slices = ops.reshape(kernel, (rows.shape[1], -1))
    indices = _search(rows, scaled, ops.stop_gradient(slices))
    found = ops.take(ops.convert_to_tensor(rows.T.copy(), ops.dtype(kernel)), indices, axis=1)
    if scaled:
        # The best multiple is a minimum, so its own change adds nothing to the gradient.
        found = ops.stop_gradient(found * ops.sum(found * slices, axis=0))
    return ops.reshape(indices, kernel.shape[-2:]), ops.reshape(found, kernel.shape)


def _search(rows: np.ndarray, scaled: bool, slices: Tensor) -> Tensor:
    """Equation 8. ‖s − f‖² is ‖s‖² − 2 (f·s − ‖f‖²/2), or ‖s‖² − (f·s)² at f's best multiple."""
    # Taken in float64, so that equal norms stay equal and ties stay ties.
    offsets = np.zeros(len(rows)) if scaled else -np.square(rows).sum(axis=1) / 2
    extended = ops.convert_to_tensor(np.column_stack([rows, offsets]), ops.dtype(slices))

    def search_block(block: Tensor) -> Tensor:
        scores = arrays.matmul(extended, block)
        return _first_largest(ops.abs(scores) if scaled else scores)

    total = slices.shape[1]
    blocks = min(total, math.ceil(total * len(rows) / SCORES_PER_BLOCK))
    # A row of ones meets the column of offsets, so that one product gives the scores.
    padded = ops.pad(slices, [(0, 1), (0, -total % blocks)], constant_values=1)
    if blocks == 1:
        return search_block(padded)
    stacked = ops.transpose(ops.reshape(padded, (padded.shape[0], blocks, -1)), (1, 0, 2))
    return ops.reshape(ops.map(search_block, stacked), (-1,))[:total]


def _first_largest(scores: Tensor) -> Tensor:
    """`argmax` down each column, by two plain reductions: XLA vectorizes those, but not argmax."""
    count = scores.shape[0]
    positions = ops.convert_to_tensor(np.arange(count, dtype="float64")[:, None], ops.dtype(scores))
    # Hide that they are constant: XLA for the CPU (TensorFlow 2.22) at times reads a constant
    # column of a fused reduction from a null pointer, when several programs start together.
    positions = backend.barrier(positions)
    gaps = ops.max(scores, axis=0) - scores
    first = ops.min(gaps * GAP_WEIGHT + positions, axis=0)
    # A NaN slice has no best filter. Any index will do, since its distance is NaN to all.
    return ops.clip(ops.cast(first, "int32"), 0, count - 1)
