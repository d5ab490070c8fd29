import math

import numpy as np
import pytest
from scipy import stats

from keras_fbr.experiments.display import print_best, verdict
from keras_fbr.experiments.results import ArmResult, Difference, paired_difference
from keras_fbr.experiments.tuning import tune
from keras_fbr.runs.training import Run


def run(strength, accuracy, diverged=False):
    return Run(strength, 0, 1.0, diverged, {"val_accuracy": [accuracy], "val_data_loss": [1.0]})


@pytest.mark.parametrize(
    ("seeds", "images", "luck", "agreement"),
    [(2, 1000, 0.02, 0.5), (2, 200, 0.03, 0.8), (3, 2000, 0.02, 0.5), (3, 30, 0.0, 0.97)],
)
def test_the_interval_holds(seeds, images, luck, agreement):
    """Each seed has luck of its own, and each image a gain that all seeds share."""
    rng, misses = np.random.default_rng(0), 0
    for _ in range(300):
        shared = rng.random(images) > agreement
        lucky = rng.random((seeds, images)) < 0.1 + luck * rng.normal(size=(seeds, 1))
        found = paired_difference(np.tile(shared, (seeds, 1)), lucky & (luck > 0))
        misses += not found.low <= 1 - agreement - 0.1 * (luck > 0) <= found.high
    assert misses <= 0.06 * 300


def test_the_interval_is_students_where_only_seeds_differ():
    arm = np.random.default_rng(0).random((4, 200_000)) < [[0.5], [0.6], [0.65], [0.8]]
    found = paired_difference(arm, np.zeros_like(arm))
    expected = stats.ttest_1samp(arm.mean(axis=1), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-4)


def test_the_best_arms_line_says_which_leads_are_not_real(capsys):
    best = ArmResult("a", "", [], [], [], [], None)
    print_best(best, {"b": Difference(1, 0.5, 2)})
    print_best(best, {"b": Difference(1, -1, 3), "c": Difference(-2, -3, -1)})
    assert capsys.readouterr().out.splitlines() == [
        "Best on validation data: a.",
        "Best on validation data: a, but on the test images it is within noise of b, and worse "
        "than c.",
    ]


def test_one_lucky_image_is_noise_even_if_every_seed_agrees():
    reference = np.tile(np.arange(30) < 20, (3, 1))
    assert paired_difference(np.tile(np.arange(30) < 21, (3, 1)), reference).within_noise
    assert not paired_difference(np.ones((3, 30)), reference).within_noise
    assert paired_difference(reference, reference).high > 0.05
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
