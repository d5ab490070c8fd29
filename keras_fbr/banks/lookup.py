"""The `bank` argument: family names or an array, checked, saved and fitted to a kernel."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from keras_fbr.banks.dct import cosines, dct
from keras_fbr.banks.gabor import gabor
from keras_fbr.banks.gaussian import gaussian
from keras_fbr.banks.leung_malik import leung_malik
from keras_fbr.banks.sampling import Size, check_size, distinct

type BankLike = "Bank | ArrayLike"

PAPERS_BANK = "gabor+lm"
# Added to the variance in every direction, so that a basis reaches what the filters do not.
VARIANCE_FLOOR = 0.05
# An axis's length is its variance to this power. At 0.5 kernels would have the bank's covariance.
POWER = 0.3
# Past this many pixels, products along each axis take less time than one with all the filters.
DENSE_PIXELS = 128


def auto(size: tuple[int, ...]) -> np.ndarray:
    """Smooth oriented filters where a kernel has room for them, and a full basis elsewhere."""
    return gaussian(size) if _has_room(size) else dct(size)


def _has_room(size: tuple[int, ...]) -> bool:
    return len(size) == 2 and min(size) >= 3


FAMILIES: dict[str, Any] = {
    "auto": auto,
    "gabor": gabor,
    "lm": leung_malik,
    "gaussian": gaussian,
    "dct": dct,
}


class Bank:
    """A filter bank, which gives filters and a basis at a kernel's size.

    `FBR`, `BankInitializer` and `with_prior` each turn their `bank` argument into one.

    Args:
        source: Names of families in `keras_fbr.banks`, joined by `+`, which are built at any size.
            `"auto"` is `"gaussian"` for 2-D kernels of 3×3 and up, and `"dct"` for the rest.
            Or an array `(count, *size)`, which fits its own size. Or a `Bank`.

    Example:

    >>> bank = keras_fbr.banks.Bank("gaussian")
    >>> bank.filters(5).shape, bank.basis(5).shape
    ((39, 5, 5), (25, 25))
    """

    def __init__(self, source: BankLike) -> None:
        self.source: str | np.ndarray = (
            source.source if isinstance(source, Bank) else _checked(source)
        )
        array = self.source
        self.identity = array if isinstance(array, str) else (array.shape, array.tobytes())

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bank) and self.identity == other.identity

    @property
    def name(self) -> str | None:
        """The families' names, or `None` for an array."""
        return self.source if isinstance(self.source, str) else None

    def filters(self, size: Size) -> np.ndarray:
        """Return a read-only array `(count, *size)`. A filter of two families appears once."""
        sides = check_size(size)
        if isinstance(self.source, str):
            return _union(self.source, sides)
        if self.source.shape[1:] != sides:
            raise ValueError(
                f"The filters of `bank` have size {self.source.shape[1:]}, but the kernel has size "
                f"{sides}. Pass an array of shape (count, {', '.join(map(str, sides))}), or a name "
                'such as "dct", which fits every size.'
            )
        return self.source

    def factors(self, size: tuple[int, ...]) -> list[np.ndarray]:
        """Return matrices whose Kronecker product has the filters as its rows."""
        is_dct = self.name == "dct" or (self.name == "auto" and not _has_room(size))
        if is_dct and math.prod(size) > DENSE_PIXELS:
            return [cosines(side) for side in size]
        filters = self.filters(size)
        return [filters.reshape(len(filters), -1)]

    def directions(self, size: Size) -> np.ndarray:
        """Return the filters that are not zero, as rows of unit norm."""
        filters = self.filters(size)
        rows = filters.reshape(len(filters), -1)
        if not rows.any():
            raise ValueError("`bank` must have a nonzero filter to start from. Received: zeros")
        return unit_norm(rows[rows.any(axis=1)])

    def basis(self, size: Size) -> np.ndarray:
        """Return the filters' principal axes as the columns of an invertible square matrix.

        An axis is longer the more the filters vary along it. The mean square length is 1.
        """
        rows, waves = self.directions(size), Bank("dct").directions(size)
        pixels = len(waves)
        covariance = rows.T @ rows * pixels / len(rows) + VARIANCE_FLOOR * np.eye(pixels)
        # Equal variances leave their axes open. This settles them toward the cosines.
        variances, axes = np.linalg.eigh(
            covariance - waves.T * np.linspace(0, 1e-6, pixels) @ waves
        )
        lengths = variances[::-1] ** POWER
        return axes[:, ::-1] * lengths / np.sqrt(np.mean(lengths**2))

    def config(self) -> str | list[Any]:
        """Nested lists come back from a saved model as they went in; an array would not."""
        return self.source if isinstance(self.source, str) else self.source.tolist()

    def __repr__(self) -> str:
        return repr(self.name) if self.name else f"<{len(self.source)} filters>"


def get(bank: BankLike, size: Size) -> np.ndarray:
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
    return Bank(bank).filters(size)


@functools.cache
def _union(names: str, size: tuple[int, ...]) -> np.ndarray:
    filters = distinct(np.concatenate([FAMILIES[name](size) for name in names.split("+")]))
    filters.flags.writeable = False
    return filters


def _checked(bank: ArrayLike) -> str | np.ndarray:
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
