"""Equation 8: the search for each slice's nearest filter."""

from typing import Any

import numpy as np
from keras import ops

# Slices are scored a block at a time, which bounds memory and keeps the scores in the cache.
SCORES_PER_BLOCK = 2**20


def nearest_indices(slices: Any, filters: np.ndarray, scaled: bool) -> Any:
    """Return the row of `filters` that is nearest to each column of `slices`."""
    dtype = ops.dtype(slices)
    bank = ops.convert_to_tensor(filters.astype(dtype))
    offsets = ops.convert_to_tensor((filters**2).sum(1, keepdims=True).astype(dtype) / 2)
    products = ops.matmul(bank, ops.stop_gradient(slices))
    return ops.argmax(ops.abs(products) if scaled else products - offsets, axis=0)
