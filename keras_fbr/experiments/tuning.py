"""The search for an arm's strength: the same few trials for every arm."""

import math
from collections.abc import Callable

from keras_fbr.runs.training import Run


def tune(run: Callable[[float], Run], start: float, trials: int) -> list[Run]:
    """Return the runs of `trials` strengths, beginning at `start`."""
    runs = [run(start)]
    while len(runs) < trials:
        runs.append(run(_next_strength({r.strength: r.merit for r in runs if r.strength})))
    return runs


def _next_strength(merits: dict[float, tuple[float, float]]) -> float:
    """Go ten times further while an end is best; then halve the wider gap beside the best."""
    strengths = sorted(merits)
    best = max(strengths, key=merits.__getitem__)
    if best == strengths[0]:
        return _rounded(best / 10)
    if best == strengths[-1]:
        return _rounded(best * 10)
    index = strengths.index(best)
    sides = strengths[index - 1], strengths[index + 1]
    side = max(sides, key=lambda s: (round(abs(math.log10(s / best)), 1), merits[s]))
    return _rounded(math.sqrt(best * side))


def _rounded(strength: float) -> float:
    return float(f"{strength:.3g}")
