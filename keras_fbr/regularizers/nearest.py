"""Equations 8 and 9: each slice's nearest filter, and its distance from that filter.

Slices are the columns of the kernel reshaped to `(pixels, -1)`.
"""

import math

import numpy as np
from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.banks.lookup import Bank, unit_norm
from keras_fbr.reuse import compiled_on_reuse, kept_on_reuse

# Slices are scored a block at a time, which bounds memory and keeps the scores in the cache.
SCORES_PER_BLOCK, SCORES_PER_GPU_BLOCK = 2**20, 2**26
# Makes any real difference between two scores larger than any index.
GAP_WEIGHT = 1e30


@compiled_on_reuse
def distance(bank: Bank, amplitude: float | None, *, inputs: tuple[Tensor]) -> Tensor:
    """Return the sum of the slices' squared distances from their nearest filters."""
    (kernel,) = inputs
    # Unlike the scores, the difference itself is exactly zero on a bank filter.
    return arrays.sum_of_squares(kernel - make_search(bank, amplitude, like=kernel)(kernel)[1])


class Search:
    """Finds filters for kernels `like` one. Without an `amplitude`, any multiple of one will do."""

    def __init__(self, bank: Bank, amplitude: float | None, *, like: Tensor) -> None:
        self.scaled = amplitude is None
        first, *others = bank.factors(tuple(like.shape[:-2]))
        first = unit_norm(first) if amplitude is None else amplitude * first
        self.factors = [
            ops.convert_to_tensor(x.T.copy(), ops.dtype(like)) for x in (first, *others)
        ]
        self.count = math.prod(len(rows) for rows in (first, *others))
        self.offsets = None
        if not self.scaled and not bank.name:  # The filters of a named bank have equal norms.
            self.offsets = ops.convert_to_tensor(np.square(first).sum(1) / 2, ops.dtype(like))

    def __call__(self, kernel: Tensor) -> tuple[Tensor, Tensor]:
        """Return each slice's filter index, and the kernel made of those filters."""
        # The best multiple is a minimum, so its own change adds nothing to the gradient.
        slices = xp.reshape(arrays.detach(kernel), (math.prod(kernel.shape[:-2]), -1))
        indices = self._search(slices)
        found = self._filters(indices)
        if self.scaled:
            found = found * arrays.total(found * slices, 0)
        return indices, xp.reshape(found, kernel.shape)

    def _search(self, slices: Tensor) -> Tensor:
        pixels, total = slices.shape
        limit = SCORES_PER_BLOCK if backend.on_cpu(slices) else SCORES_PER_GPU_BLOCK
        blocks = min(total, math.ceil(total * self.count / limit))
        if blocks == 1:
            return self._search_block(slices)
        stacked = xp.reshape(arrays.pad(slices, [(0, -total % blocks)]), (pixels, blocks, -1))
        indices = ops.map(self._search_block, arrays.transpose(stacked, (1, 0, 2)))
        return xp.reshape(indices, (-1,))[:total]

    def _search_block(self, slices: Tensor) -> Tensor:
        """Equation 8: ‖s − f‖² is ‖s‖² − 2 (f·s − ‖f‖²/2), or ‖s‖² − (f·s)² if f is scaled."""
        scores = slices
        # Each factor takes its pixels from the front of the axes, and appends its filters.
        for factor in self.factors:
            columns = arrays.transpose(xp.reshape(scores, (factor.shape[0], -1)), (1, 0))
            scores = arrays.matmul(columns, factor)
        scores = xp.reshape(scores, (-1, self.count))
        if self.offsets is not None:
            scores = scores - self.offsets
        return _first_largest(abs(scores) if self.scaled else scores)

    def _filters(self, indices: Tensor) -> Tensor:
        *leading, last = self.factors
        found = arrays.take(last, indices % last.shape[1] if leading else indices, 1)
        for later, factor in zip(self.factors[::-1], leading[::-1], strict=False):
            indices = indices // later.shape[1]
            part = arrays.take(factor, indices % factor.shape[1], 1)
            found = xp.reshape(part[:, None] * found, (-1, indices.shape[0]))
        return found


make_search = kept_on_reuse(Search)


def _first_largest(scores: Tensor) -> Tensor:
    """`argmax` of each row. XLA for the CPU vectorizes two plain reductions, but not that."""
    if backend.TORCH:
        return scores.max(1).indices  # It is faster than `argmax`, and also gives the first.
    if not (backend.in_xla(scores) and backend.on_cpu(scores)):
        return xp.argmax(scores, 1)
    count = scores.shape[1]
    # Hide that they are constant: XLA for the CPU (TensorFlow 2.22) at times reads a constant
    # column of a fused reduction from a null pointer, when several programs start together.
    positions = backend.barrier(ops.convert_to_tensor(np.arange(float(count)), ops.dtype(scores)))
    gaps = ops.max(scores, axis=1, keepdims=True) - scores
    first = ops.min(gaps * GAP_WEIGHT + positions, axis=1)
    # A NaN slice has no best filter. Any index will do, since its distance is NaN to all.
    return ops.clip(ops.cast(first, "int32"), 0, count - 1)
