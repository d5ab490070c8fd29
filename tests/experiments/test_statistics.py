import math

import numpy as np
import pytest
from scipy import stats

from keras_fbr.experiments.report import verdict
from keras_fbr.experiments.results import ArmResult, Difference, paired_difference
from keras_fbr.experiments.training import Run
from keras_fbr.experiments.tuning import tune


def run(strength, accuracy, diverged=False):
    return Run(strength, 0, 1.0, diverged, {"val_accuracy": [accuracy], "val_data_loss": [1.0]})


def test_interval_equals_scipys_welch_interval_of_seeds_and_images():
    arm, reference = np.random.default_rng(0).random((2, 3, 200)) < [[[0.8]], [[0.7]]]
    gains = arm.astype(float) - reference
    welch = stats.ttest_ind(gains.mean(1), gains.mean(0) - gains.mean(), equal_var=False)
    difference = paired_difference(arm, reference)
    assert difference.mean == pytest.approx(arm.mean() - reference.mean())
    assert (difference.low, difference.high) == pytest.approx(welch.confidence_interval())


def test_one_lucky_image_is_noise_even_if_every_seed_agrees():
    reference = np.tile(np.arange(30) < 20, (3, 1))
    assert paired_difference(np.tile(np.arange(30) < 21, (3, 1)), reference).within_noise
    assert not paired_difference(np.ones((3, 30)), reference).within_noise
    assert paired_difference(reference, reference) == Difference(0, 0, 0)
    assert paired_difference(np.ones((1, 30)), reference[:1]).within_noise


@pytest.mark.parametrize("peak", [1e-6, 3e-4, 1e-3, 2e-2, 1.0])
def test_tuning_finds_a_peak_on_either_side_without_repeats(peak):
    runs = tune(lambda s: run(s, 1 / (1 + abs(math.log(s / peak)))), 1e-3, trials=12)
    assert len({r.strength for r in runs}) == 12
    assert max(runs, key=lambda r: r.merit).strength == pytest.approx(peak, rel=0.3)


def test_tuning_backs_away_from_divergence():
    runs = tune(lambda s: run(s, 0.9 if s > 0.05 else 0.5, diverged=s > 0.05), 1.0, trials=4)
    assert max(runs, key=lambda r: r.merit).strength <= 0.05


def test_verdict_says_what_is_noise():
    differences = {"a": (1, 0.5, 2), "b": (1, -1, 3), "c": (-2, -3, -1)}
    arms = {
        name: ArmResult(name, "", [], [run(None, 0.5, name == "c")], [], [], Difference(*values))
        for name, values in differences.items()
    }
    assert list(verdict(arms, "l2")) == [
        "Better than l2: a.",
        "Within noise of l2: b.",
        "Worse than l2: c.",
        "Diverged, and scored as wrong throughout: c in 1 of 1 runs.",
    ]
