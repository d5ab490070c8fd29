"""The suite's tasks: which images, which network, and how long."""

import dataclasses
from collections.abc import Callable
from functools import partial

import keras
import numpy as np

from benchmarks.prior import networks
from keras_fbr.data import Data
from keras_fbr.experiments import Recipe, shift_and_flip, small_cnn
from keras_fbr.models import baseline_cnn


@dataclasses.dataclass(frozen=True)
class Task:
    """One line of the table.

    Attributes:
        source: A folder or file within the data folder.
        per_class: Training images of each class, or `None` for all.
        strength: Where the rivals' search for a strength starts.
        arms: The arms that run unless others are asked for.
        refine: Whether the search ends with half steps of the learning rate.
    """

    source: str
    per_class: int | None
    side: int
    network: Callable[..., keras.Model]
    steps: int = 1200
    augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] = shift_and_flip
    strength: float = 0.02
    arms: tuple[str, ...] = ("l2", "l2+init", "harmonic", "prior")
    refine: bool = True

    def recipe(self, rate: float) -> Recipe:
        return Recipe(learning_rate=rate, augment=self.augment, validate_every=self.steps)

    def model_function(self, data: Data) -> Callable[..., keras.Model]:
        """The network behind a standardization of its pixels, so that no rival lacks one."""
        images, _ = data.train.batch(slice(None, None, 1 + len(data.train) // 2000))
        moments = {"mean": images.mean((0, 1, 2)), "variance": images.var((0, 1, 2))}

        def standardized(input_shape: networks.Shape, classes: int) -> keras.Model:
            scaling = keras.layers.Normalization(**{k: v.tolist() for k, v in moments.items()})
            network = self.network(input_shape, classes)
            return keras.Sequential([keras.Input(input_shape), scaling, network])

        return standardized


def strong(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifts and flips, then changes of saturation, contrast and brightness, and a grey square."""
    images = shift_and_flip(images, rng)
    count, side = images.shape[:2]
    saturation, contrast, brightness = rng.uniform(0.5, 1.5, (3, count, 1, 1, 1)).astype("float32")
    grey, mean = images.mean(-1, keepdims=True), images.mean((1, 2, 3), keepdims=True)
    images = grey + saturation * (images - grey)
    images = np.clip(brightness * (mean + contrast * (images - mean)), 0, 1)
    rows, columns = np.abs(np.arange(side) - rng.integers(side, size=(2, count, 1))) < side / 5
    images[rows[:, :, None] & columns[:, None, :]] = 0.5
    return images


papers_network = partial(baseline_cnn, width=0.5)
unnormalized = partial(Task, network=networks.unnormalized, strength=0.004)

# The prior's settings were chosen on the validation images of these.
DEVELOPMENT = {
    "cifar-large": Task("cifar10", 100, 32, papers_network),
    "cifar-residual": Task("cifar10", 100, 32, networks.residual),
    "cifar-unnormalized": unnormalized("cifar10", 100, 32),
    "eurosat-depthwise": Task("eurosat", 50, 64, networks.depthwise),
}
HELD_OUT = {
    "cifar-3x3": Task("cifar10", 100, 32, networks.small_kernels),
    "caltech-residual": Task("caltech101", 20, 64, networks.residual),
    "eurosat-large": Task("eurosat", 50, 32, small_cnn),
    "blood-residual": Task("blood", 50, 64, networks.residual),
    "blood-unnormalized": unnormalized("blood", 50, 32),
    "fashion-3x3": Task("fashion.npz", 100, 28, networks.small_kernels),
}
SUITE = DEVELOPMENT | HELD_OUT
long_run = partial(Task, "cifar10", side=32, network=networks.residual, refine=False)
LONG = {
    "cifar-long": long_run(
        100, steps=4800, augment=strong, strength=0.004, arms=("l2", "harmonic", "prior")
    ),
    "cifar-all": long_run(None, steps=12_000, strength=0.00016, arms=("l2", "prior")),
}
TASKS = SUITE | LONG
