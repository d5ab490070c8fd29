"""The `bank` argument: family names or an array, checked, saved and fitted to a kernel."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from keras_fbr.banks.dct import dct
from keras_fbr.banks.gabor import gabor
from keras_fbr.banks.gaussian import gaussian
from keras_fbr.banks.leung_malik import leung_malik
from keras_fbr.banks.sampling import Size, check_size, distinct

Bank = str | np.ndarray

FAMILIES: dict[str, Any] = {"gabor": gabor, "lm": leung_malik, "gaussian": gaussian, "dct": dct}


def get(bank: ArrayLike, size: Size) -> np.ndarray:
    """Return the filters that a `bank` argument stands for at one kernel size.

    Args:
        bank: Names of families in `keras_fbr.banks`, joined by `+`, or an array `(count, *size)`.
        size: An integer for a square, or one to three sides.

    Returns:
        A read-only array `(count, *size)`. A filter that two families share appears once.

    Example:

    >>> keras_fbr.banks.get("gabor+lm", 5).shape
    (118, 5, 5)
    """
    bank, sides = check_bank(bank), check_size(size)
    if isinstance(bank, str):
        return _union(bank, sides)
    if bank.shape[1:] != sides:
        raise ValueError(
            f"The filters of `bank` have size {bank.shape[1:]}, but the kernel has size {sides}. "
            f"Pass an array of shape (count, {', '.join(map(str, sides))}), or a name such as "
            '"dct", which fits every size.'
        )
    return bank


@functools.cache
def _union(names: str, size: tuple[int, ...]) -> np.ndarray:
    filters = distinct(np.concatenate([FAMILIES[name](size) for name in names.split("+")]))
    filters.flags.writeable = False
    return filters


def check_bank(bank: ArrayLike) -> Bank:
    """Return valid names as they are, and valid filters as a read-only copy."""
    expected = f"`bank` must be any of {list(FAMILIES)} joined by '+', or an array of filters"
    if isinstance(bank, str):
        if not set(bank.split("+")) <= set(FAMILIES):
            raise ValueError(f"{expected}. Received: bank={bank!r}")
        return bank
    try:
        filters = np.asarray(bank).astype("float64", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}, all real and of one size. Received: {bank!r:.80}") from error
    if not 2 <= filters.ndim <= 4 or filters.size == 0:
        raise ValueError(
            "`bank` must have shape (count, *size), with one to three sides, and must not be "
            f"empty. Received: an array of shape {filters.shape}"
        )
    if not np.isfinite(filters).all():
        first = np.argwhere(~np.isfinite(filters))[0, 0]
        raise ValueError(f"`bank` must be finite. Remove filter {first}: it has a NaN or infinity.")
    filters.flags.writeable = False
    return filters


def bank_config(bank: Bank) -> str | list[Any]:
    """Nested lists come back from a saved model as they went in; an array would not."""
    return bank if isinstance(bank, str) else bank.tolist()


def kernel_size(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the spatial part of a kernel's shape, or refuse a kernel that has none."""
    shape = tuple(shape)
    if not 3 <= len(shape) <= 5:
        raise ValueError(
            "A filter bank needs a convolution kernel of shape (*size, in, out), with one to "
            "three sides. For a Dense kernel, a bias or LoRA's factors, use Keras's own "
            f"regularizers and initializers. Received: a weight of shape {shape}"
        )
    if math.prod(shape[:-2]) == 1:
        raise ValueError(
            "A 1×1 kernel has no spatial pattern to match with a filter bank. Use Keras's own "
            f"regularizers and initializers for it. Received: a kernel of shape {shape}"
        )
    return shape[:-2]


def glorot_norm(shape: Sequence[int]) -> float:
    """The root mean square norm of one slice of a kernel under Keras's default initializer."""
    return math.sqrt(2 / (shape[-2] + shape[-1]))


def unit_norm(rows: np.ndarray) -> np.ndarray:
    """Scale each row to unit norm. A zero row stays zero."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)
