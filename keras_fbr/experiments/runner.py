"""Tune, train and score arms, keeping every finished step in the output folder."""

import dataclasses
import gc
import math
from typing import Any

import keras
import numpy as np

from keras_fbr.attach.selection import lost_on_saving
from keras_fbr.experiments import building, settings, training
from keras_fbr.experiments.arms import Arm
from keras_fbr.experiments.data import Data
from keras_fbr.experiments.output import ARMS, OutputFolder
from keras_fbr.experiments.progress import RunProgress, expected_retracing
from keras_fbr.experiments.recipe import Recipe
from keras_fbr.experiments.results import REFERENCE, ArmResult, paired_difference
from keras_fbr.experiments.training import Run, Score
from keras_fbr.experiments.tuning import tune
from keras_fbr.kernels import find_kernels


@dataclasses.dataclass(frozen=True)
class Runner:
    function: building.ModelFunction
    data: Data
    recipe: Recipe
    arms: dict[str, Arm]
    epochs: int
    seeds: int
    trials: int
    folder: OutputFolder

    @property
    def reference(self) -> str:
        return REFERENCE if REFERENCE in self.arms else next(iter(self.arms))

    def settings(self) -> dict[str, Any]:
        """Describe the comparison. This builds every arm, so a broken one fails before training."""
        building.check_function(self.function, self.data)
        return {
            "data": settings.describe_data(self.data),
            "epochs": self.epochs,
            "seeds": self.seeds,
            "trials": self.trials,
            "recipe": settings.describe_recipe(self.recipe, self.data, self.epochs),
            ARMS: [
                {"name": arm.name, "strength": arm.strength}
                | settings.describe_model(self._build(arm, arm.strength, seed=0))
                | {"callbacks": settings.describe_callbacks(arm.callbacks())}
                for arm in self.arms.values()
            ],
        }

    def run(self) -> dict[str, ArmResult]:
        tuned = sum(arm.strength is not None for arm in self.arms.values())
        total = len(self.arms) * self.seeds + tuned * (self.trials - 1)
        steps = self.recipe.steps_per_epoch(len(self.data.train)) * self.epochs
        progress = RunProgress(total, steps)
        with expected_retracing():
            outcomes = {name: self._run_arm(arm, progress) for name, arm in self.arms.items()}
        correct = {
            name: np.array([score.correct for score in scores])
            for name, (_, _, scores) in outcomes.items()
        }
        return {
            name: ArmResult(
                name=name,
                code=self._code(self.arms[name], runs[0].strength),
                trials=trials,
                runs=runs,
                test_accuracies=correct[name].mean(axis=1).tolist(),
                test_losses=[math.nan if score.loss is None else score.loss for score in scores],
                difference=None
                if name == self.reference
                else paired_difference(correct[name], correct[self.reference]),
            )
            for name, (trials, runs, scores) in outcomes.items()
        }

    def trained_model(self, arm: Arm, run: Run) -> keras.Model:
        model = self._build(arm, run.strength, run.seed)
        path = self.folder.path / f"{_stem(arm, run.strength, run.seed)}.npz"
        if not path.exists():
            raise ValueError(f"The weights '{path}' are gone. Choose another `out` to train again.")
        with np.load(path) as weights:
            model.set_weights(list(weights.values()))
        return model

    def search(self, arm: Arm, progress: RunProgress) -> list[Run]:
        """Return the runs that an arm's strength is chosen from, all on the first seed."""
        if arm.strength is None:
            return [self.train(arm, None, 0, progress)]
        return tune(lambda s: self.train(arm, s, 0, progress), arm.strength, self.trials)

    def _run_arm(self, arm: Arm, progress: RunProgress) -> tuple[list[Run], list[Run], list[Score]]:
        trials = self.search(arm, progress)
        best = max(trials, key=lambda run: run.merit)
        for run in trials:
            if run.strength != best.strength:
                (self.folder.path / f"{_stem(arm, run.strength, 0)}.npz").unlink(missing_ok=True)
        runs = [best, *(self.train(arm, best.strength, s, progress) for s in range(1, self.seeds))]
        # Only now that the strength is chosen does the arm meet the test images.
        return trials, runs, [self.score(arm, run) for run in runs]

    def train(self, arm: Arm, strength: float | None, seed: int, progress: RunProgress) -> Run:
        """Return a run, after training it if it is not saved yet. It sees no test image."""
        stem = _stem(arm, strength, seed)
        title = f"{arm.name}{f' {strength:g}' if strength else ''}, seed {seed}"
        resumed = (self.folder.path / f"{stem}.json").exists()

        def compute() -> dict[str, Any]:
            gc.collect()  # Earlier runs' models and graphs hold cycles.
            model = self._build(arm, strength, seed)
            with progress.bar(title) as bar:
                run = training.train(
                    model,
                    self.data,
                    self.recipe,
                    [bar, *arm.callbacks()],
                    epochs=self.epochs,
                    seed=seed,
                    strength=strength,
                )
            (self.folder.path / f"{stem}.npz").unlink(missing_ok=True)  # Left by a killed run.
            self.folder.file(f"{stem}.npz", lambda path: np.savez(path, *model.get_weights()))
            return dataclasses.asdict(run)

        run = Run(**self.folder.json(f"{stem}.json", compute))
        outcome = "diverged" if run.diverged else f"validation {run.validation_accuracy:.1%}"
        progress.finish(f"{title}: {outcome}{' (saved earlier)' * resumed}", run.seconds)
        return run

    def score(self, arm: Arm, run: Run) -> Score:
        """Return a run's score on the test images, which is computed only once."""

        def compute() -> dict[str, Any]:
            model = self.trained_model(arm, run)
            return dataclasses.asdict(training.score(model, self.data.test, self.recipe.batch_size))

        return Score(**self.folder.json(f"{_stem(arm, run.strength, run.seed)}.test.json", compute))

    def _code(self, arm: Arm, strength: float | None) -> str:
        code = arm.code.replace("{strength}", f"{strength or 0:g}")
        if "{unsaved}" in code:  # Without it, `regularize` refuses most subclassed models.
            kernels = find_kernels(self._build(arm, strength, seed=0))
            unsaved = any(kernel.is_spatial and lost_on_saving(kernel) for kernel in kernels)
            code = code.replace("{unsaved}", ", allow_unsaved=True" * unsaved)
        return code.replace("{model}", building.spelling(self.function))

    def _build(self, arm: Arm, strength: float | None, seed: int) -> keras.Model:
        return building.build(self.function, self.data, arm, strength, seed)


def _stem(arm: Arm, strength: float | None, seed: int) -> str:
    return f"runs/{arm.name}/strength-{strength}-seed-{seed}"
