"""Tuning: climb a grid of learning rates and strengths until the best point lies inside it."""

import functools
from collections.abc import Callable

from keras_fbr.runs.training import Run

FIRST_RATE, RATE_STEP, STRENGTH_STEP = 3e-3, 3, 5
Point = tuple[float, float | None]
Place = tuple[float, float]


def climb(
    train: Callable[[float, float | None], Run], strength: float | None, refine: bool = True
) -> Point:
    """Return the best rate and strength, once higher and lower ones of each have done worse.

    With `strength=None`, only the rate is tuned. `refine` then tries half a step of the rate, to
    which accuracy is most sensitive.
    """

    def point(place: Place) -> Point:
        rate = _rounded(FIRST_RATE * RATE_STEP ** place[0])
        return rate, strength and _rounded(strength * STRENGTH_STEP ** place[1])

    merit = functools.cache(lambda place: train(*point(place)).merit)

    def best_around(place: Place, moves: list[Place]) -> Place:
        return max([place, *((place[0] + up, place[1] + right) for up, right in moves)], key=merit)

    rates: list[Place] = [(1, 0), (-1, 0)]
    strengths: list[Place] = [(0, 1), (0, -1)] * (strength is not None)
    best: Place = (0, 0)
    while (better := best_around(best_around(best, rates), strengths)) != best:
        best = better
    return point(best_around(best, [(0.5, 0), (-0.5, 0)]) if refine else best)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
