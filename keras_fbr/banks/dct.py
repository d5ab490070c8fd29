import functools

import numpy as np

from keras_fbr.banks.sampling import Size, check_size


def dct(size: Size) -> np.ndarray:
    """The orthonormal DCT-II basis, in one, two or three dimensions.

    Args:
        size: An integer for a square, or one to three sides.

    Returns:
        One filter for each pixel, shape `(prod(size), *size)`. The constant filter is first.

    Example:

    >>> keras_fbr.banks.dct((3, 3, 3)).shape
    (27, 3, 3, 3)
    """
    sides = check_size(size)
    return functools.reduce(np.kron, map(cosines, sides)).reshape(-1, *sides)


def cosines(length: int) -> np.ndarray:
    """The basis along one axis, in rows."""
    rows = np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
