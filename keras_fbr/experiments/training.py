"""One run: train a model on batches that the seed alone decides, and score it."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from keras_fbr.experiments.data import Data, Split
from keras_fbr.experiments.recipe import Recipe

Batch = tuple[np.ndarray, np.ndarray]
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
    """Whether a model got each test image right, its mean cross entropy and top-5 accuracy."""

    correct: list[int]
    loss: float
    top5_accuracy: float


def train(
    model: keras.Model,
    data: Data,
    recipe: Recipe,
    callbacks: list[keras.callbacks.Callback],
    *,
    epochs: int,
    seed: int,
    strength: float | None,
) -> Run:
    steps = recipe.steps_per_epoch(len(data.train))
    model.compile(
        recipe.optimizer(recipe.rate(len(data.train), epochs)),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[
            keras.metrics.SparseCategoricalAccuracy("accuracy"),
            keras.metrics.SparseCategoricalCrossentropy("data_loss", from_logits=True),
        ],
    )
    start = time.perf_counter()
    history = model.fit(
        _stream(lambda: training_batches(data.train, recipe, seed), data.train),
        steps_per_epoch=steps,
        epochs=epochs,
        validation_data=_in_order(data.validation, recipe.batch_size),
        callbacks=[*callbacks, keras.callbacks.TerminateOnNaN(), _stop_at(recipe.stop_at, model)],
        shuffle=False,
        verbose=0,
    ).history
    diverged = not np.isfinite(history["loss"] + history["val_loss"][-1:]).all()
    curves = {name: [float(value) for value in history[name]] for name in CURVES}
    return Run(strength, seed, time.perf_counter() - start, diverged, curves)


def reaches(accuracy: float, target: float) -> bool:
    """Compare in Keras's float32, where 9 of 10 is a little under 0.9."""
    return bool(np.float32(accuracy) >= np.float32(target))


def score(model: keras.Model, split: Split, batch_size: int) -> Score:
    correct, loss, top5 = [], 0.0, 0
    for images, labels in _in_order(split, batch_size).as_numpy_iterator():
        logits = model.predict_on_batch(images).astype("float32")
        correct += ((logits.argmax(1) == labels) & np.isfinite(logits).all(1)).tolist()
        loss += float(tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)))
        top5 += int(np.sum(tf.math.in_top_k(labels, logits, 5)))
    return Score([int(value) for value in correct], loss / len(split), top5 / len(split))


def training_batches(split: Split, recipe: Recipe, seed: int) -> Iterator[Batch]:
    """Yield shuffled, augmented batches, epoch after epoch."""
    rng = np.random.default_rng(seed)
    while True:
        # Equal batches, since a last one of a single image would upset batch norm.
        order = np.array_split(rng.permutation(len(split)), recipe.steps_per_pass(len(split)))
        for indices in order:
            images, labels = split.batch(indices)
            yield (recipe.augment(images, rng) if recipe.augment else images), labels


def _stop_at(accuracy: float | None, model: keras.Model) -> keras.callbacks.Callback:
    def check(epoch: int, logs: dict[str, float]) -> None:
        if accuracy and reaches(logs["val_accuracy"], accuracy):
            model.stop_training = True

    return keras.callbacks.LambdaCallback(on_epoch_end=check)


def _in_order(split: Split, batch_size: int) -> tf.data.Dataset:
    starts = range(0, len(split), batch_size)
    batches = _stream(lambda: (split.batch(slice(i, i + batch_size)) for i in starts), split)
    return batches.apply(tf.data.experimental.assert_cardinality(len(starts)))


def _stream(batches: Callable[[], Iterator[Batch]], split: Split) -> tf.data.Dataset:
    signature = (tf.TensorSpec((None, *split.images.shape[1:])), tf.TensorSpec((None,), "int32"))
    options = tf.data.Options()
    # There is nothing to tune, and after a long run the tuner's thread can stall the end of `fit`.
    options.autotune.enabled = False
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    return dataset.prefetch(2).with_options(options)
