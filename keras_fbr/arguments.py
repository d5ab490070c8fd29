"""Checks that give bad arguments one form of message."""

import math
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        expected = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {expected}. Received: {name}={value!r}")


def check_integer(name: str, value: object, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be an integer of at least {minimum}. Received: {name}={value!r}"
        )


def check_strength(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value < math.inf:
        raise ValueError(
            f"`{name}` must be a finite number, zero or more. Received: {name}={value!r}"
        )
    return float(value)


def check_positive(name: str, value: float) -> None:
    if not isinstance(value, Real) or not 0 < value < math.inf:
        raise ValueError(f"`{name}` must be positive and finite. Received: {name}={value!r}")


def shape_fits(shape: Sequence[int | None], expected: Sequence[int | None]) -> bool:
    """Whether `shape` is the expected one, in which `None` allows any size."""
    sides = zip(shape, expected, strict=False)
    return len(shape) == len(expected) and all(want in (None, got) for got, want in sides)


def listing(items: Iterable[object], limit: int = 10) -> str:
    """Name the first few items on one line."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest
