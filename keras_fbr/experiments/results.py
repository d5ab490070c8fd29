"""What a comparison found, and how sure it is."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from keras_fbr.runs.training import Run

REFERENCE = "l2"


@dataclass(frozen=True)
class Difference:
    """A paired difference in test accuracy, and its 95% interval (infinite with one seed)."""

    mean: float
    low: float
    high: float

    @property
    def within_noise(self) -> bool:
        return self.low <= 0 <= self.high


@dataclass(frozen=True)
class ArmResult:
    """One arm at its tuned strength. Accuracies are in 0..1.

    Attributes:
        name: The arm's name.
        code: The lines that apply the arm to a model.
        trials: The tuning runs, all on the first seed.
        runs: One run for each seed, at the strength chosen.
        test_accuracies: One value for each seed.
        test_losses: The mean cross entropy for each seed.
        difference: The difference from the reference arm, or `None` for that arm itself.
    """

    name: str
    code: str
    trials: list[Run]
    runs: list[Run]
    test_accuracies: list[float]
    test_losses: list[float]
    difference: Difference | None

    @property
    def strength(self) -> float | None:
        return self.runs[0].strength

    @property
    def validation_accuracy(self) -> float:
        return float(np.mean([run.validation_accuracy for run in self.runs]))

    @property
    def test_accuracy(self) -> float:
        return float(np.mean(self.test_accuracies))


def paired_difference(arm: np.ndarray, reference: np.ndarray) -> Difference:
    """Compare two arms from whether each got each test image right, as `(seeds, images)`.

    Seeds alone would miss the luck of the test images, which every seed shares. So the margin
    joins both of Student's margins (Banerjee, 1961), which holds however few seeds there are.
    """
    gains = arm.astype(float) - reference
    mean = float(gains.mean())
    if len(gains) < 2:
        return Difference(mean, -math.inf, math.inf)
    # One more win and one more loss, since arms that agree here may differ on other images.
    samples = gains.mean(axis=1), np.append(gains.mean(axis=0), [-1, 1])
    margin = math.hypot(*(stats.t.interval(0.95, len(x) - 1)[1] * stats.sem(x) for x in samples))
    return Difference(mean, mean - margin, mean + margin)
