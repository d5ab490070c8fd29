"""How a model is trained."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np

from keras_fbr.arguments import check_integer, check_positive

type LearningRate = float | keras.optimizers.schedules.LearningRateSchedule


def cosine(learning_rate: float, steps_per_epoch: int, epochs: int) -> LearningRate:
    """Fall from `learning_rate` to zero along half a cosine."""
    return keras.optimizers.schedules.CosineDecay(learning_rate, steps_per_epoch * epochs)


def shift(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move each image of a batch by up to a tenth of its size, repeating the edge.

    Args:
        images: A batch `(n, height, width, channels)`. The result has the same shape.
        rng: The only source of chance.

    Example:

    >>> recipe = keras_fbr.experiments.Recipe(augment=keras_fbr.experiments.shift)
    """
    _, height, width, _ = images.shape
    y, x = height // 10, width // 10
    padded = np.pad(images, ((0, 0), (y, y), (x, x), (0, 0)), mode="edge")
    corners = rng.integers((2 * y + 1, 2 * x + 1), size=(len(images), 2))
    return np.stack([padded[n, i : i + height, j : j + width] for n, (i, j) in enumerate(corners)])


def shift_and_flip(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shift a batch, and mirror half of its images left to right. The arguments are `shift`'s.

    Example:

    >>> images, rng = np.ones((2, 32, 32, 3)), np.random.default_rng(0)
    >>> keras_fbr.experiments.shift_and_flip(images, rng).shape
    (2, 32, 32, 3)
    """
    mirrored = rng.random((len(images), 1, 1, 1)) < 0.5
    return shift(np.where(mirrored, images[:, :, ::-1], images), rng)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The optimizer, schedule, augmentation and batch size that all arms share.

    Args:
        optimizer: Makes a new optimizer from a learning rate or a schedule.
        learning_rate: The rate at the start.
        schedule: Makes a Keras schedule from `(learning_rate, steps_per_epoch, epochs)`.
            `None` keeps the rate constant.
        augment: Takes a float32 batch `(n, height, width, channels)` in 0..1 and a NumPy
            generator, its only source of chance, and returns a batch of the same shape.
        batch_size: Images in a step.
        validate_every: Makes an epoch this many steps, instead of one pass over the images.
        stop_at: Ends a run after the first epoch with this validation accuracy, in 0..1.

    Example:

    ```python
    def halve(rate, steps_per_epoch, epochs):
        return ExponentialDecay(rate, 25 * steps_per_epoch, 0.5, staircase=True)

    Recipe(optimizer=RMSprop, learning_rate=1e-3, schedule=halve, batch_size=128)
    ```
    """

    optimizer: Callable[[LearningRate], keras.Optimizer] = keras.optimizers.Adam
    learning_rate: float = 3e-3
    schedule: Callable[[float, int, int], LearningRate] | None = cosine
    augment: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = shift
    batch_size: int = 32
    validate_every: int | None = None
    stop_at: float | None = None

    def __post_init__(self) -> None:
        check_integer("batch_size", self.batch_size, minimum=1)
        if self.validate_every is not None:
            check_integer("validate_every", self.validate_every, minimum=1)
        if self.stop_at is not None and not 0 < self.stop_at <= 1:
            raise ValueError(
                f"`stop_at` must be an accuracy in 0..1, or None. Received: stop_at={self.stop_at}"
            )
        check_positive("learning_rate", self.learning_rate)
        if not callable(self.optimizer):
            raise ValueError(
                "`optimizer` must make a new optimizer for each run, as the class "
                f"`keras.optimizers.Adam` does. Received: optimizer={self.optimizer!r}"
            )

    def steps_per_pass(self, images: int) -> int:
        return math.ceil(images / self.batch_size)

    def steps_per_epoch(self, images: int) -> int:
        return self.validate_every or self.steps_per_pass(images)

    def rate(self, images: int, epochs: int) -> LearningRate:
        if self.schedule is None:
            return self.learning_rate
        return self.schedule(self.learning_rate, self.steps_per_epoch(images), epochs)
