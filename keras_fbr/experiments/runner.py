"""Tune, train and score arms, keeping every finished step in the output folder."""

import dataclasses
import gc
import math
from typing import Any

import keras

from keras_fbr.data import Data
from keras_fbr.experiments import building, settings
from keras_fbr.experiments.arms import Arm
from keras_fbr.experiments.tuning import tune
from keras_fbr.progress import RunCount, expected_retracing, training_bar
from keras_fbr.runs import training
from keras_fbr.runs.batches import Batches
from keras_fbr.runs.recipe import Recipe
from keras_fbr.runs.store import Store
from keras_fbr.runs.training import Run, Score


@dataclasses.dataclass(frozen=True)
class Runner:
    function: building.ModelFunction
    data: Data
    recipe: Recipe
    epochs: int
    seeds: int
    trials: int
    store: Store

    def settings(self, arms: list[Arm]) -> dict[str, Any]:
        """Describe the comparison. This builds every arm, so a broken one fails before training."""
        building.check_function(self.function, self.data)
        return {
            "data": settings.describe_data(self.data),
            "epochs": self.epochs,
            "seeds": self.seeds,
            "trials": self.trials,
            "recipe": settings.describe_recipe(self.recipe, self.data, self.epochs),
            settings.ARMS: [
                {"name": arm.name, "strength": arm.strength}
                | settings.describe_model(self._build(arm, arm.strength, seed=0))
                | {"callbacks": settings.describe_callbacks(arm.callbacks(), self.epochs)}
                for arm in arms
            ],
        }

    def run_count(self, arm: Arm) -> int:
        return self.seeds if arm.strength is None else self.seeds + self.trials - 1

    def run(self, arm: Arm, count: RunCount) -> tuple[list[Run], list[Run]]:
        """Return the trials of strengths, on the first seed, and each seed's run at the best."""
        if arm.strength is None:
            trials = [self.train(arm, None, 0, count)]
        else:
            trials = tune(lambda s: self.train(arm, s, 0, count), arm.strength, self.trials)
        best = max(trials, key=lambda run: run.merit)
        for run in trials:
            if run.strength != best.strength:
                (self.store.path / f"{_stem(arm, run.strength, 0)}.npz").unlink(missing_ok=True)
        others = [self.train(arm, best.strength, seed, count) for seed in range(1, self.seeds)]
        return trials, [best, *others]

    def train(self, arm: Arm, strength: float | None, seed: int, count: RunCount) -> Run:
        """Return a run, after training it if it is not saved yet. It sees no test image."""
        stem = _stem(arm, strength, seed)
        title = f"{arm.name}{f' {strength:g}' if strength else ''}, seed {seed}"
        resumed = self.store.has(f"{stem}.json")

        def compute() -> dict[str, Any]:
            gc.collect()  # Earlier runs' models and graphs hold cycles.
            model = self._build(arm, strength, seed)
            steps = self.recipe.steps_per_epoch(len(self.data.train)) * self.epochs
            with training_bar(title, steps) as bar, expected_retracing():
                run = training.train(
                    model,
                    Batches(self.data.train, self.recipe, seed),
                    self.epochs,
                    [bar, *arm.callbacks()],
                    validation=self.data.validation,
                    strength=strength,
                )
            self.store.write_arrays(f"{stem}.npz", model.get_weights())
            return dataclasses.asdict(run)

        run = Run(**self.store.json(f"{stem}.json", compute))
        outcome = "diverged" if run.diverged else f"validation {run.validation_accuracy:.1%}"
        count.finish(f"{title}: {outcome}{' (saved earlier)' if resumed else ''}", run.seconds)
        return run

    def score(self, arm: Arm, run: Run) -> Score:
        """Return a run's score on the test images, which is computed only once."""

        def compute() -> dict[str, Any]:
            with expected_retracing():
                model = self.trained_model(arm, run)
                score = training.score(model, self.data.test, self.recipe.batch_size)
            return dataclasses.asdict(score)

        stored = self.store.json(f"{_stem(arm, run.strength, run.seed)}.test.json", compute)
        return Score(stored["correct"], math.nan if stored["loss"] is None else stored["loss"])

    def trained_model(self, arm: Arm, run: Run) -> keras.Model:
        model, name = self._build(arm, run.strength, run.seed), _stem(arm, run.strength, run.seed)
        if not self.store.has(f"{name}.npz"):
            raise ValueError(
                f"The weights '{self.store.path / name}.npz' are gone. Choose another `out` to "
                "train again."
            )
        model.set_weights(self.store.arrays(f"{name}.npz"))
        return model

    def _build(self, arm: Arm, strength: float | None, seed: int) -> keras.Model:
        return arm.build(building.ModelMaker(self.function, self.data, seed), strength)


def _stem(arm: Arm, strength: float | None, seed: int) -> str:
    return f"runs/{arm.name}/strength-{strength}-seed-{seed}"
