"""One run: train a model on its batches, and score it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from scipy import special

from keras_fbr.data import Split
from keras_fbr.runs.batches import Batches, InOrder
from keras_fbr.runs.checkpoint import Checkpoint

CURVES = ("accuracy", "data_loss", "val_accuracy", "val_data_loss")


@dataclass(frozen=True)
class Run:
    """A finished run. Each curve has a value an epoch, and no loss includes the penalty."""

    strength: float | None
    seed: int
    seconds: float
    diverged: bool
    curves: dict[str, list[float]]

    @property
    def validation_accuracy(self) -> float:
        return 0.0 if self.diverged else self.curves["val_accuracy"][-1]

    @property
    def merit(self) -> tuple[float, float]:
        """Orders runs by validation accuracy, and ties, common on little data, by loss."""
        loss = math.inf if self.diverged else self.curves["val_data_loss"][-1]
        return self.validation_accuracy, -loss


@dataclass(frozen=True)
class Score:
    """Whether a model got each test image right, and its mean cross entropy."""

    correct: list[int]
    loss: float


def check_channels_last(command: str) -> None:
    if (data_format := keras.config.image_data_format()) != "channels_last":
        raise ValueError(
            f"`{command}` needs Keras's image data format to be 'channels_last'. "
            f"Received: {data_format!r}"
        )


def train(
    model: keras.Model,
    batches: Batches,
    epochs: int,
    callbacks: list[keras.callbacks.Callback],
    *,
    validation: Split | None = None,
    strength: float | None = None,
    loss: Callable | None = None,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """Compile and fit a model. With a `checkpoint`, go on from where that was last saved."""
    recipe, images = batches.recipe, len(batches.split)
    steps = recipe.steps_per_epoch(images)
    model.compile(
        recipe.optimizer(recipe.rate(images, epochs)),
        loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[
            keras.metrics.SparseCategoricalAccuracy("accuracy"),
            keras.metrics.SparseCategoricalCrossentropy("data_loss", from_logits=True),
        ],
    )
    callbacks = [*callbacks, keras.callbacks.TerminateOnNaN(), _stop_at(recipe.stop_at, model)]
    if checkpoint:
        batches.first_step = checkpoint.restore(model)
        callbacks.append(checkpoint)
    start = time.perf_counter()
    history = model.fit(
        batches.for_fit(),
        steps_per_epoch=steps,
        initial_epoch=batches.first_step // steps,
        epochs=epochs,
        validation_data=validation and InOrder(validation, recipe.batch_size),
        callbacks=callbacks,
        shuffle=False,
        verbose=0,
    ).history
    diverged = not np.isfinite(history.get("loss", []) + history.get("val_loss", [])[-1:]).all()
    curves = {name: [float(value) for value in history.get(name, [])] for name in CURVES}
    return Run(strength, batches.seed, time.perf_counter() - start, diverged, curves)


def reaches(accuracy: float, target: float) -> bool:
    """Compare in Keras's float32, where 9 of 10 is a little under 0.9."""
    return bool(np.float32(accuracy) >= np.float32(target))


def outputs(model: keras.Model, split: Split, batch_size: int) -> np.ndarray:
    batches = InOrder(split, batch_size)
    parts = [model.predict_on_batch(batches[index][0]) for index in range(len(batches))]
    return np.concatenate(parts).astype("float32")


def score(model: keras.Model, split: Split, batch_size: int) -> Score:
    logits = outputs(model, split, batch_size)
    correct = (logits.argmax(1) == split.labels) & np.isfinite(logits).all(1)
    with np.errstate(invalid="ignore"):
        losses = -special.log_softmax(logits, axis=1)[np.arange(len(split)), split.labels]
    return Score(correct.astype(int).tolist(), float(losses.mean()))


def _stop_at(accuracy: float | None, model: keras.Model) -> keras.callbacks.Callback:
    def check(epoch: int, logs: dict[str, float]) -> None:
        if accuracy and reaches(logs["val_accuracy"], accuracy):
            model.stop_training = True

    return keras.callbacks.LambdaCallback(on_epoch_end=check)
