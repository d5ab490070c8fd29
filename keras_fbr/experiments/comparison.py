"""`compare`: does a regularizer help this model on these images?"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import keras
from matplotlib.figure import Figure, SubFigure

from keras_fbr import models
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.experiments import report
from keras_fbr.experiments.arms import STANDARD_ARMS, Arm, choose_arms, default_arms
from keras_fbr.experiments.building import Maker, ModelFunction, new_model, offers_gid
from keras_fbr.experiments.data import load_data
from keras_fbr.experiments.images import RESIZE_RULE
from keras_fbr.experiments.output import FORMAT_VERSION, OutputFolder
from keras_fbr.experiments.progress import console
from keras_fbr.experiments.recipe import Recipe
from keras_fbr.experiments.results import ArmResult
from keras_fbr.experiments.runner import Runner
from keras_fbr.experiments.settings import describe_outputs, loads_safely
from keras_fbr.experiments.small_cnn import small_cnn
from keras_fbr.experiments.sources import DataLike
from keras_fbr.experiments.sources.folder import OUTPUT_PREFIX
from keras_fbr.prior.conversion import slow_norms

MODELS = {"small_cnn": small_cnn} | {name: getattr(models, name) for name in models.__all__}
MOST_TRIALS = 12  # Beyond this, strengths of three digits would repeat.


class Comparison:
    """What `compare` returns.

    Attributes:
        arms: Each arm's `ArmResult`, by name.
        best: The `ArmResult` with the best mean validation accuracy; loss breaks a tie.
        data: The splits, class names and input shape.
        out: The folder that holds the files.

    Example:

    ```python
    comparison = compare("photos")
    print(comparison.best.name, comparison.best.test_accuracy)
    ```
    """

    def __init__(self, runner: Runner, arms: dict[str, ArmResult]) -> None:
        self._runner, self.arms = runner, arms
        self.best = max(
            arms.values(),
            key=lambda arm: (arm.validation_accuracy, max(run.merit[1] for run in arm.runs)),
        )
        self.data, self.out = runner.data, runner.folder.path

    def model(self, arm: str | None = None) -> keras.Model:
        """Return the trained model of an arm (by default the best), at its best seed."""
        name = arm or self.best.name
        check_choice("arm", name, self.arms)
        run = max(self.arms[name].runs, key=lambda run: run.merit)
        return self._runner.trained_model(self._runner.arms[name], run)

    def plot_curves(self, figure: SubFigure | None = None) -> Figure:
        """Draw each arm's accuracy and losses over training, in a new figure or the one given."""
        runs = {name: arm.runs for name, arm in self.arms.items()}
        return report.plot_curves(runs, figure, self._runner.recipe.validate_every)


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
    same call resumes after an interruption.

    Args:
        data: A folder of class folders (with or without `train` and `test` above them), an
            `.npz` file or a dict of the same arrays, or a TFDS name.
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
        channels: 1 or 3. By default 3 for a folder, and otherwise the data's own.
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
    gid, folder = offers_gid(function), OutputFolder(_output_path(data, out))
    if arms is None and (begun := folder.arm_names()) and set(begun) <= set(STANDARD_ARMS):
        arms = begun
    chosen = None if arms is None else choose_arms(arms, gid)
    # Beside the results, because the system's temporary folder may live in memory.
    scratch = next(p for p in (folder.path, *folder.path.absolute().parents) if p.is_dir())
    loaded = load_data(
        data,
        image_size=image_size,
        channels=channels,
        images_per_class=images_per_class,
        scratch=scratch,
    )
    if chosen is None:
        names, note = default_arms(Maker(function, loaded, 0), gid)
        chosen = choose_arms(names, gid)
        loaded.notes.extend(filter(None, [note]))
    runner = Runner(function, loaded, recipe or Recipe(), chosen, epochs, seeds, trials, folder)
    settings = runner.settings()
    plain = new_model(function, loaded, 0)
    settings["model's output"] = describe_outputs(plain, loaded)
    if "prior" in chosen and slow_norms(plain):
        loaded.notes.append(
            "The prior lowers batch norm's momentum to 0.9, which by itself helps a short run. "
            "To measure only the rest of its gain, give your model that momentum."
        )
    folder.claim(settings)
    report.print_data(loaded)
    comparison = Comparison(runner, runner.run())
    if all(run.diverged for run in comparison.best.runs):
        raise ValueError(
            "Every run diverged to NaN or infinity, so there is nothing to compare. Lower the "
            f"learning rate from {runner.recipe.learning_rate:g}, and choose another `out`."
        )
    report.print_results(comparison.arms, runner.reference, comparison.best)
    _save(comparison, folder, {"settings": settings, "reference": runner.reference})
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


def _output_path(data: DataLike, out: str | os.PathLike[str] | None) -> Path:
    if isinstance(data, Mapping):
        return Path(out or f"{OUTPUT_PREFIX}compare").expanduser()
    source = Path(data).expanduser().resolve()
    path = Path(out or f"{OUTPUT_PREFIX}compare-{source.stem.partition(':')[0]}").expanduser()
    inside = source.is_dir() and path.resolve().is_relative_to(source)
    if inside and not path.name.startswith(OUTPUT_PREFIX):
        raise ValueError(f"`out` must lie outside '{data}', or it would be read as a class.")
    return path


def _save(comparison: Comparison, folder: OutputFolder, header: dict[str, object]) -> None:
    version = {"format_version": FORMAT_VERSION}
    arms = [
        {"name": arm.name, "strength": arm.strength} | dataclasses.asdict(arm)
        for arm in comparison.arms.values()
    ]
    results = version | header | {"best": comparison.best.name, "arms": arms}
    card = version | {
        "arm": comparison.best.name,
        "class_names": comparison.data.class_names,
        "input_shape": comparison.data.input_shape,
        "resize_rule": RESIZE_RULE,
    }
    folder.json("results.json", lambda: results)
    folder.file("curves.png", lambda path: comparison.plot_curves().savefig(path))
    folder.json("best_model.json", lambda: card)
    model = comparison.model()
    if loads_safely(model):
        saved = folder.file("best_model.keras", model.save)
    else:
        saved = folder.file("best_model.weights.h5", model.save_weights)
    console.print(f"Saved results.json, curves.png and {saved.name} in {folder.path}")
