"""The cells of a row in an experiment's table, by column. The first row is the reference."""

import statistics

import numpy as np

from benchmarks.papers.experiment import Experiment
from keras_fbr.experiments import Arm
from keras_fbr.experiments.display import points
from keras_fbr.experiments.results import paired_difference
from keras_fbr.experiments.runner import Runner
from keras_fbr.runs.training import Run, Score, outputs, reaches

# The GID paper smooths its curve and does not say how. We average the last validations.
SMOOTHED = 8


def validation_cells(experiment: Experiment, runs: list[Run], first: list[Run]) -> dict[str, str]:
    if not experiment.target:
        return {
            "validation %": _spread([run.validation_accuracy for run in runs]),
            "validation loss": f"{np.mean([-run.merit[1] for run in runs]):.3f}",
        }
    counts, reference = ([iterations(experiment, run) for run in row] for row in (runs, first))
    cells = {
        f"iterations to {experiment.target:.0%}": " / ".join(
            f"{count:,}" if count else "never" for count in counts
        ),
        "mean": f"{np.mean(counts):,.0f}" if all(counts) else "",
        "times fewer": f"{sum(reference) / sum(counts):.2f}" if all(counts + reference) else "",
    }
    end, curves = experiment.scored_at, [run.curves["val_accuracy"] for run in runs]
    cells[f"validation % at {end * (experiment.recipe.validate_every or 0):,}"] = (
        _spread([float(np.mean(curve[:end][-SMOOTHED:])) for curve in curves])
        if all(len(curve) >= end for curve in curves)
        else ""
    )
    cells["best validation %"] = _spread([max(curve) for curve in curves])
    return cells


def score_cells(scores: list[Score], first: list[Score]) -> dict[str, str]:
    correct, reference = (np.array([score.correct for score in row]) for row in (scores, first))
    difference = paired_difference(correct, reference)
    return {
        "test %": _spread(correct.mean(axis=1).tolist()),
        "vs first row (95% interval)": "" if scores is first else points(difference),
        "test loss": f"{np.array([score.loss for score in scores], float).mean():.3f}",
    }


def top5_cell(runner: Runner, arm: Arm, runs: list[Run]) -> dict[str, str]:
    test, size = runner.data.test, runner.recipe.batch_size
    logits = (outputs(runner.trained_model(arm, run), test, size) for run in runs)
    hits = [(np.argsort(-x)[:, :5] == test.labels[:, None]).any(axis=1).mean() for x in logits]
    return {"test top-5 %": _spread(list(map(float, hits)))}


def iterations(experiment: Experiment, run: Run) -> int:
    """Return the steps up to the first validation at the target, or 0 if there is none."""
    assert experiment.target
    assert experiment.recipe.validate_every
    for epoch, accuracy in enumerate(run.curves["val_accuracy"], start=1):
        if reaches(accuracy, experiment.target):
            return epoch * experiment.recipe.validate_every
    return 0


def _spread(accuracies: list[float]) -> str:
    deviation = f" ± {100 * statistics.stdev(accuracies):.2f}" if len(accuracies) > 1 else ""
    return f"{100 * statistics.mean(accuracies):.2f}{deviation}"
