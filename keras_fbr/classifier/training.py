"""`train`: the best classifier that we know how to train from scratch."""

import dataclasses
import math
import os
import shlex

import keras
import numpy as np
from keras import ops

from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.backend import Tensor
from keras_fbr.classifier import serving
from keras_fbr.classifier.augmentation import Augmentation
from keras_fbr.classifier.evaluation import Evaluation, confusion_matrix
from keras_fbr.classifier.invariance import FLIPS, choose_flips, choose_strength
from keras_fbr.classifier.network import classifier, residual_network
from keras_fbr.classifier.pictures import plot_confusion, plot_mistakes
from keras_fbr.classifier.prediction import Classifier
from keras_fbr.data import Split, load_data
from keras_fbr.data.opening import DataLike
from keras_fbr.data.splits import as_given
from keras_fbr.export import for_export
from keras_fbr.prior import with_prior
from keras_fbr.prior.conversion import FEWEST_IMAGES
from keras_fbr.progress import console, training_bar
from keras_fbr.runs import training
from keras_fbr.runs.batches import Batches
from keras_fbr.runs.checkpoint import Checkpoint
from keras_fbr.runs.recipe import LearningRate, Recipe
from keras_fbr.runs.store import Store, output_path

BATCH_SIZE, LEARNING_RATE, WARM_UP_SHARE, LABEL_SMOOTHING = 64, 3e-3, 0.05, 0.1
# This is divided by the number of images. A long run wants a weaker prior than the default.
PRIOR_WEIGHT = 4
# The default length shows about this many images, within these bounds on the epochs.
IMAGES_SHOWN, EPOCH_BOUNDS = 450_000, (30, 450)
# The images that were held out are learned in a shorter second run, at a lower rate.
SECOND_LENGTH, SECOND_RATE = 0.25, 0.3 * LEARNING_RATE
MOST_REPEATS = 30  # How often one pass may show an image of a rare class.
STEPS_PER_ROUND = 50  # A checkpoint can be saved after each round.


def train(
    data: DataLike,
    *,
    epochs: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    flips: str = "auto",
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Train an image classifier from scratch, report how well it does, and save it for serving.

    The same call resumes after an interruption. The saved model has learned from every image
    except those of a test split.

    Args:
        data: A folder or zip archive of class folders, or of images with a CSV file of labels; an
            `.npz` file or a dict of the same arrays; or a TFDS name.
        epochs: Passes over the training images. By default 450, and fewer above 1,000 images.
        image_size: A side, or `(height, width)`. By default the images' own size, if they share
            one of at most 128 a side, and otherwise 64.
        flips: What leaves an image's class unchanged: `"none"`, `"mirror"` (left to right) or
            `"all"` (any flip or quarter turn). `"auto"` judges from the images.
        seed: Decides the starting weights and the batches.
        out: The output folder, for `predict`. By default `keras-fbr-train-NAME`, after the data.

    Returns:
        An `Evaluation` on the held-out images, with `accuracy`, `interval`, `baseline`,
        `confusion`, `class_names` and `out`.

    Example:

    ```python
    evaluation = keras_fbr.train("photos")
    print(evaluation.accuracy, keras_fbr.predict(evaluation.out, "new.jpg"))
    ```
    """
    check_choice("flips", flips, ["auto", *FLIPS])
    check_integer("seed", seed, minimum=0)
    if epochs is not None:
        check_integer("epochs", epochs, minimum=1)
    training.check_channels_last("train")
    store = Store(output_path("train", data, out))
    loaded = load_data(data, image_size=image_size, split=as_given, scratch=store.scratch)
    everything = loaded.train_and_validation
    first, held_out = (
        (everything, loaded.test) if loaded.test else (loaded.train, loaded.validation)
    )
    flips = choose_flips(first) if flips == "auto" else flips
    augmentation = Augmentation(flips, choose_strength(first))
    epochs = epochs or int(np.clip(IMAGES_SHOWN // len(everything), *EPOCH_BOUNDS))
    network = _new_network(first, len(loaded.class_names), flips == "none", seed)
    settings = {"data": loaded.digest[:16], "classes": loaded.class_names, "epochs": epochs}
    settings |= {"augmentation": dataclasses.asdict(augmentation), "seed": seed}
    store.claim(settings | {"weights": network.count_params()})
    console.print(str(loaded))
    console.print(
        f"Training on {len(first):,} images for {epochs} epochs. Flips: {flips}. "
        f"Strength of other changes: {augmentation.strength:g} of 1."
    )

    def finished() -> Classifier:
        rule = loaded.rule
        model = classifier(for_export(network), rule.shape, rule.input_range, flips)
        return Classifier(model, loaded.class_names, rule)

    stages = [Stage("training", first, epochs, LEARNING_RATE)]
    if first is not everything:
        stages.append(Stage("finishing", everything, SECOND_LENGTH * epochs, SECOND_RATE))
    _run_stage(network, stages, 0, augmentation, seed, store)
    model = finished()
    probabilities = model.probabilities(held_out.images)
    confusion = confusion_matrix(probabilities, held_out.labels)
    learned = np.bincount(everything.labels).tolist()
    evaluation = Evaluation(loaded.class_names, learned, confusion, store.path)
    evaluation.show()
    store.json("report.json", evaluation.summary)
    store.file("confusion.png", lambda path: plot_confusion(evaluation).savefig(path))
    mistakes = held_out, probabilities, loaded.class_names
    store.file("mistakes.png", lambda path: plot_mistakes(*mistakes).savefig(path))
    if first is not everything:
        console.print(f"Now learning from the {len(held_out):,} held-out images too.")
        _run_stage(network, stages, 1, augmentation, seed, store)
        model = finished()
    model.save(store)
    serving.export_saved_model(store)
    folder = shlex.quote(str(store.path))
    console.print(f"Saved the model, report.json, confusion.png and mistakes.png in {folder}")
    console.print(f"To classify new images: keras-fbr predict {folder} IMAGES...")
    return evaluation


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    split: Split
    epochs: float
    rate: float

    @property
    def rounds(self) -> tuple[int, int]:
        """The number of rounds, and the steps in each."""
        steps = math.ceil(self.epochs * len(self.split) / BATCH_SIZE)
        return math.ceil(steps / STEPS_PER_ROUND), min(steps, STEPS_PER_ROUND)


def _new_network(split: Split, classes: int, keeps_places: bool, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    sample = split.pixels[:: 1 + split.images.size // 2**23]
    strength = PRIOR_WEIGHT / max(len(split), FEWEST_IMAGES)
    plain = residual_network(sample, classes, keeps_places)
    return with_prior(plain, split.pixels, strength, verbose=False)


def _run_stage(
    network: keras.Model,
    stages: list[Stage],
    number: int,
    augmentation: Augmentation,
    seed: int,
    store: Store,
) -> None:
    """Run one stage, under a bar that counts the steps of all."""
    stage = stages[number]
    rounds, steps = stage.rounds
    recipe = Recipe(
        learning_rate=stage.rate,
        schedule=_warm_cosine,
        augment=augmentation,
        batch_size=BATCH_SIZE,
        validate_every=steps,
    )
    batches = Batches(stage.split, recipe, seed, _balanced_rows(stage.split.labels))
    checkpoint = Checkpoint(store, f"runs/{stage.name}.npz")
    lengths = [math.prod(each.rounds) for each in stages]
    done = sum(lengths[:number]) + checkpoint.step
    if 0 < checkpoint.step < rounds * steps:
        console.print(f"Resuming at {done / sum(lengths):.0%}.")
    with training_bar(stage.name, sum(lengths), done) as bar:
        run = training.train(network, batches, rounds, [bar], loss=_loss, checkpoint=checkpoint)
    if run.diverged:
        raise ValueError("Training diverged to NaN or infinity. Try another `seed` and `out`.")


def _balanced_rows(labels: np.ndarray) -> np.ndarray:
    """Return the rows of a pass, in whole batches, in which rare classes' images recur."""
    counts = np.bincount(labels)
    repeats = np.minimum(np.rint(counts.max() / np.maximum(counts, 1)), MOST_REPEATS).astype(int)
    rows = np.random.default_rng(0).permutation(np.arange(len(labels)).repeat(repeats[labels]))
    return np.resize(rows, BATCH_SIZE * math.ceil(len(rows) / BATCH_SIZE))


def _warm_cosine(rate: float, steps_per_epoch: int, epochs: int) -> LearningRate:
    steps = steps_per_epoch * epochs
    warm = int(WARM_UP_SHARE * steps)
    cosine = keras.optimizers.schedules.CosineDecay
    return cosine(0.0, steps - warm, warmup_target=rate, warmup_steps=warm)


def _loss(labels: Tensor, logits: Tensor) -> Tensor:
    targets = ops.one_hot(ops.cast(ops.reshape(labels, (-1,)), "int32"), logits.shape[-1])
    return keras.losses.categorical_crossentropy(
        targets, logits, from_logits=True, label_smoothing=LABEL_SMOOTHING
    )
