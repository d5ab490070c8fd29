"""What the families share: sizes, the pixel grid, and weeding out useless filters."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np

Size = int | Sequence[int]

# A filter whose norm is below this is rounding error.
VANISHED = 1e-9
# Two filters whose cosine is above this, with either sign, count as one.
COINCIDENT = 0.999


def check_size(size: Size) -> tuple[int, ...]:
    """Return `size` as a tuple of one to three sides. One integer means a square."""
    sides = tuple(size) if isinstance(size, Sequence) else (size, size)
    whole = all(isinstance(side, Integral) and side > 0 for side in sides)
    if not (whole and len(sides) <= 3 and math.prod(sides) > 1):
        raise ValueError(
            "`size` must be an integer or one to three integers, all positive, that cover at "
            f"least two pixels. Received: size={size!r}"
        )
    return tuple(map(int, sides))


def plane(size: Size, family: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's x (rightward) and y (upward), measured from the filter's centre."""
    sides = check_size(size)
    if len(sides) != 2:
        raise ValueError(
            f'{family} filters are 2-D. Use `bank="dct"` for 1-D and 3-D kernels. '
            f"Received: size={sides}"
        )
    rows, columns = np.indices(sides)
    return columns - (sides[1] - 1) / 2, (sides[0] - 1) / 2 - rows


def distinct(filters: np.ndarray) -> np.ndarray:
    """Scale filters to unit norm, and drop those that vanish or repeat an earlier one."""
    rows = filters.reshape(len(filters), -1)
    norms = np.linalg.norm(rows, axis=1)
    rows = rows[norms > VANISHED] / norms[norms > VANISHED, None]
    coincide = np.abs(rows @ rows.T) > COINCIDENT
    kept: list[int] = []
    for index in range(len(rows)):
        if not coincide[index, kept].any():
            kept.append(index)
    return rows[kept].reshape(-1, *filters.shape[1:])
