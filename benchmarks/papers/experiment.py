"""An experiment is rows that share data and a recipe. Each row runs on `compare`'s runner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras

from keras_fbr.data import Data
from keras_fbr.experiments import Arm, Recipe
from keras_fbr.experiments.runner import Runner
from keras_fbr.experiments.settings import claim
from keras_fbr.runs.store import Store


@dataclass(frozen=True)
class Row:
    """One line of a paper's table, or one curve of its figure.

    Attributes:
        name: Names the row's folder, so it follows the rule of `Arm`.
        model: `fn(input_shape, classes)`. Rows with the same one share their starting weights.
        options: The keywords for `model` that this row is about.
        paper: The accuracy in percent that the paper reports, and its loss or speed.
        recipe: Fields to replace in the experiment's recipe.
        arm: Builds the row's model instead of `options`. If it has a strength, that is tuned.
    """

    name: str
    model: Callable[..., keras.Model]
    options: Mapping[str, Any] = field(default_factory=dict)
    paper: str = ""
    recipe: Mapping[str, Any] = field(default_factory=dict)
    arm: Arm | None = None


@dataclass(frozen=True)
class Experiment:
    """Rows and how to train them.

    Attributes:
        data: Keywords for `benchmarks.data.load`.
        target: A validation accuracy. The table then counts the iterations to it.
        scored_at: The epoch whose accuracy the table then shows, since runs differ in length.
        top5: Whether the test scores include top-5 accuracy.
        trials: The strengths that a row with one to tune may try.
    """

    rows: list[Row]
    recipe: Recipe
    epochs: int
    data: Mapping[str, Any] = field(default_factory=dict)
    target: float | None = None
    scored_at: int = 0
    top5: bool = False
    trials: int = 4

    def runner(self, row: Row, data: Data, out: Path, seeds: int) -> tuple[Runner, Arm]:
        """Give a row a folder of its own, so that rows and seeds can be added at any time."""
        arm = row.arm or Arm(row.name, lambda new_model, _: new_model(**row.options))
        recipe, store = replace(self.recipe, **row.recipe), Store(out / row.name)
        trials = self.trials if arm.strength else 1
        runner = Runner(row.model, data, recipe, self.epochs, seeds, trials, store)
        claim(store, runner.settings([arm]))
        return runner, arm
