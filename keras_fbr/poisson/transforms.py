"""Fourier transforms that finish and have gradients wherever they run."""

import math
from collections.abc import Sequence

from keras import ops

from keras_fbr import arrays
from keras_fbr.backend import Tensor

# XLA's FFT for the CPU stays on the calling thread below this many numbers, and for a single row.
ONE_THREAD_SIZE = 2**15


def by_axis(kind: str, x: Tensor, lengths: Sequence[Tensor], in_pieces: bool) -> Tensor:
    """`arrays.fft`, along one axis at a time."""
    rank, transform = len(lengths), _in_pieces if in_pieces else arrays.fft
    # Only the last axis is real: it comes first on the way to the spectrum, and last going back.
    kinds = [*[kind.replace("r", "")] * (rank - 1), kind]
    if kind.startswith("i"):
        for name, length in zip(kinds, lengths, strict=True):
            x = transform(name, ops.moveaxis(x, -rank, -1), [length])
    else:
        for name, length in zip(kinds[::-1], lengths[::-1], strict=True):
            x = ops.moveaxis(transform(name, x, [length]), -1, -rank)
    return x


def _in_pieces(kind: str, x: Tensor, lengths: Sequence[Tensor]) -> Tensor:
    """Transform rows in pieces too small to be shared among threads.

    A larger transform hands work to XLA's thread pool and blocks a thread of that pool to wait.
    Parallel branches can block every thread that way, for good.
    """
    (length,), (*others, taken) = lengths, ops.shape(x)[1:]
    given, rows = length // 2 + 1 if kind == "rfft" else length, math.prod(others)
    # One row, or fewer numbers than the limit. Unknown sizes have no `max`.
    most_rows = 1 + (ONE_THREAD_SIZE - 1) // (2 * length)
    pieces = 1 + rows // most_rows
    each = (rows + pieces - 1) // pieces
    x = arrays.pad(ops.reshape(x, (-1, rows, taken)), [(0, pieces * each - rows), (0, 0)])
    x = ops.map(lambda piece: arrays.fft(kind, piece, lengths), ops.reshape(x, (-1, each, taken)))
    return ops.reshape(ops.reshape(x, (-1, pieces * each, given))[:, :rows], (-1, *others, given))
