"""`compare`: does a regularizer help this model on these images?"""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure, SubFigure

from keras_fbr import models
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.data import load_data
from keras_fbr.data.opening import DataLike
from keras_fbr.data.pixels import RESIZE_RULE
from keras_fbr.experiments import display
from keras_fbr.experiments.arms import STANDARD_ARMS, Arm, choose_arms, default_arms
from keras_fbr.experiments.building import ModelFunction, ModelMaker, offers_gid
from keras_fbr.experiments.pasting import lines_to_paste
from keras_fbr.experiments.results import REFERENCE, ArmResult, Difference, paired_difference
from keras_fbr.experiments.runner import Runner
from keras_fbr.experiments.settings import ARMS, claim, describe_outputs, loads_safely
from keras_fbr.experiments.small_cnn import small_cnn
from keras_fbr.prior.conversion import slow_norms
from keras_fbr.progress import RunCount, console
from keras_fbr.runs.recipe import Recipe
from keras_fbr.runs.store import FORMAT_VERSION, Store, output_path

MODELS = {"small_cnn": small_cnn} | {name: getattr(models, name) for name in models.__all__}
MOST_TRIALS = 12  # Beyond this, strengths of three digits would repeat.


class Comparison:
    """What `compare` returns.

    Attributes:
        arms: Each arm's `ArmResult`, by name.
        best: The `ArmResult` with the best mean validation accuracy; loss breaks a tie.
        reference: The name of the arm that each `difference` is from.
        leads: The best arm's `Difference` from each other arm, on the test images.
        data: The splits, class names and input shape.
        out: The folder that holds the files.

    Example:

    ```python
    comparison = compare("photos")
    print(comparison.best.name, comparison.best.test_accuracy)
    ```
    """

    def __init__(
        self, runner: Runner, arms: dict[str, Arm], code: Callable[[Arm, float | None], str]
    ) -> None:
        self._runner, self._arms, self.data, self.out = runner, arms, runner.data, runner.store.path
        self.reference = REFERENCE if REFERENCE in arms else next(iter(arms))
        count = RunCount(sum(map(runner.run_count, arms.values())))
        outcomes = {name: runner.run(arm, count) for name, arm in arms.items()}
        # Only now that the strengths are chosen do the arms meet the test images.
        scores = {
            name: [runner.score(arms[name], run) for run in runs]
            for name, (_, runs) in outcomes.items()
        }
        correct = {name: np.array([x.correct for x in row]) for name, row in scores.items()}

        def differences(name: str) -> dict[str, Difference]:
            return {x: paired_difference(correct[name], correct[x]) for x in arms if x != name}

        self.arms = {
            name: ArmResult(
                name=name,
                code=code(arms[name], runs[0].strength),
                trials=trials,
                runs=runs,
                test_accuracies=correct[name].mean(axis=1).tolist(),
                test_losses=[score.loss for score in scores[name]],
                difference=differences(name).get(self.reference),
            )
            for name, (trials, runs) in outcomes.items()
        }
        self.best = max(
            self.arms.values(),
            key=lambda arm: (arm.validation_accuracy, max(run.merit[1] for run in arm.runs)),
        )
        self.leads = differences(self.best.name)

    def model(self, arm: str | None = None) -> keras.Model:
        """Return the trained model of an arm (by default the best), at its best seed."""
        name = arm or self.best.name
        check_choice("arm", name, self.arms)
        run = max(self.arms[name].runs, key=lambda run: run.merit)
        return self._runner.trained_model(self._arms[name], run)

    def plot_curves(self, figure: SubFigure | None = None) -> Figure:
        """Draw each arm's accuracy and losses over training, in a new figure or the one given."""
        runs = {name: arm.runs for name, arm in self.arms.items()}
        return display.plot_curves(runs, figure, self._runner.recipe.validate_every)


def compare(
    data: DataLike,
    model: str | ModelFunction = "small_cnn",
    *,
    arms: Sequence[str | Arm] | None = None,
    epochs: int = 30,
    seeds: int = 3,
    trials: int = 4,
    recipe: Recipe | None = None,
    image_size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    images_per_class: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Train a model under several regularizers, each tuned alike, and report which helps.

    Arms share their splits, seeds, batches and starting weights. Finished runs are saved, so the
    same call resumes after an interruption, and a call with more seeds or arms reuses them.

    Args:
        data: A folder or zip archive of class folders, or of images with a CSV file of labels; an
            `.npz` file or a dict of the same arrays; or a TFDS name.
        model: The name of one of our models, or `fn(input_shape, classes)`. It must return a new
            model from pixels in 0..1, `(batch, height, width, channels)`, to logits. If it also
            takes `gid`, `gid=True` must insert `GID` layers.
        arms: Names of standard arms, and `Arm`s of your own. By default `"none"`, `"l2"` and
            `"prior"` (`"default"` if `with_prior` refuses the model), and `"gid"` if it fits.
        epochs: Passes over the training images in each run.
        seeds: Runs of each arm at its tuned strength.
        trials: Strengths that each arm tries, on the first seed.
        recipe: The optimizer, schedule, augmentation and batch size. By default, `Recipe()`.
        image_size: A side, or `(height, width)`. By default the images' own size, if they share
            one of at most 128 a side, and otherwise 64.
        channels: 1 or 3. By default the data's own, but 3 for files of grey images.
        images_per_class: Train on at most this many images of each class.
        out: The output folder. By default `keras-fbr-compare-NAME`, after the data.

    Returns:
        A `Comparison`. `out` holds `results.json`, `curves.png`, `best_model.json` and
        `best_model.keras` (or `best_model.weights.h5`, with a lambda or without `get_config`).

    Example:

    ```python
    comparison = compare("photos", my_model, arms=["l2", "prior"], image_size=96)
    print(comparison.arms["prior"].difference)
    model = comparison.model()
    ```
    """
    for name, count in {"epochs": epochs, "seeds": seeds, "trials": trials}.items():
        check_integer(name, count, minimum=1)
    if trials > MOST_TRIALS:
        raise ValueError(f"`trials` must be at most {MOST_TRIALS}. Received: trials={trials}")
    function = _model_function(model)
    gid, store = offers_gid(function), Store(output_path("compare", data, out))
    earlier_settings = store.settings()
    names = [arm["name"] for arm in earlier_settings.get(ARMS, [])]
    if arms is None and names and set(names) <= set(STANDARD_ARMS):
        arms = names
    chosen = None if arms is None else choose_arms(arms, gid)
    options: dict[str, Any] = {"image_size": image_size, "channels": channels}
    options["images_per_class"] = images_per_class
    if names and "pixel_range" not in earlier_settings["data"]:  # Read the images as 0.1.0 did.
        *size, own = earlier_settings["data"]["input_shape"]
        options |= {
            "image_size": image_size or size,
            "channels": channels or own,
            "eight_bit": True,
        }
    loaded = load_data(data, scratch=store.scratch, **options)
    maker = ModelMaker(function, loaded, seed=0)
    if chosen is None:
        names, note = default_arms(maker, gid)
        chosen = choose_arms(names, gid)
        if note:
            loaded.notes.append(note)
    runner = Runner(function, loaded, recipe or Recipe(), epochs, seeds, trials, store)
    settings = runner.settings(list(chosen.values()))
    plain = maker()
    settings["model's output"] = describe_outputs(plain, loaded)
    if "prior" in chosen and slow_norms(plain):
        loaded.notes.append(
            "The prior lowers batch norm's momentum to 0.9, which by itself helps a short run. "
            "To measure only the rest of its gain, give your model that momentum."
        )
    if pixel_range := settings["data"]["pixel_range"]:
        loaded.notes.append(f"For new images, give `read_image` pixel_range={pixel_range}.")
    claim(store, settings)
    console.print(str(loaded))
    comparison = Comparison(
        runner, chosen, lambda arm, strength: lines_to_paste(arm, strength, maker, data, options)
    )
    if all(run.diverged for run in comparison.best.runs):
        raise ValueError(
            "Every run diverged to NaN or infinity, so there is nothing to compare. Lower the "
            f"learning rate from {runner.recipe.learning_rate:g}, and choose another `out`."
        )
    display.print_results(comparison.arms, comparison.reference)
    display.print_best(comparison.best, comparison.leads)
    _save(comparison, store, settings)
    return comparison


def _model_function(model: str | ModelFunction) -> ModelFunction:
    if isinstance(model, keras.Model):
        raise ValueError(
            "`model` must be a function `fn(input_shape, classes)` that makes a new model for "
            f"each run. Received: the model '{model.name}' itself"
        )
    if callable(model):
        return model
    check_choice("model", model, MODELS)
    return MODELS[model]


def _save(comparison: Comparison, store: Store, settings: dict[str, Any]) -> None:
    """Write the files that are missing, or all of them if an arm or a seed has been added."""
    earlier = store.json("results.json", dict) if store.has("results.json") else {"arms": []}
    counts = {name: len(arm.runs) for name, arm in comparison.arms.items()}
    saved_counts = {arm["name"]: len(arm["runs"]) for arm in earlier["arms"]}
    is_stale = any(count > saved_counts.get(name, 0) for name, count in counts.items())
    if not is_stale and counts != saved_counts:
        console.print(f"The files in {store.path} stay as they are, with more arms or seeds.")
        return
    write = store.write if is_stale else store.file
    write("curves.png", lambda path: comparison.plot_curves().savefig(path))
    model = comparison.model()
    if loads_safely(model):
        saved = write("best_model.keras", model.save)
    else:
        saved = write("best_model.weights.h5", model.save_weights)
    if is_stale:
        (other,) = {"best_model.keras", "best_model.weights.h5"} - {saved.name}
        (store.path / other).unlink(missing_ok=True)
    version = {"format_version": FORMAT_VERSION}
    card = {key: settings["data"][key] for key in ("class_names", "input_shape", "pixel_range")}
    arms = [
        {"name": arm.name, "strength": arm.strength} | dataclasses.asdict(arm)
        for arm in comparison.arms.values()
    ]
    results = {"reference": comparison.reference, "best": comparison.best.name, "arms": arms}
    files = {
        "best_model.json": {"arm": comparison.best.name, **card, "resize_rule": RESIZE_RULE},
        "results.json": {"settings": settings, **results},  # Last, as it marks the rest as done.
    }
    for name, content in files.items():
        if is_stale or not store.has(name):
            store.write_json(name, version | content)
    console.print(f"Saved results.json, curves.png and {saved.name} in {store.path}")
