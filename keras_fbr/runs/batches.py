"""The batches of a run. The seed and the step alone decide each, so a run can start anywhere."""

import functools
import itertools
import math
from typing import Any

import keras
import numpy as np

from keras_fbr.backend import TENSORFLOW
from keras_fbr.data import Split
from keras_fbr.runs.recipe import Recipe

Batch = tuple[np.ndarray, np.ndarray]


class Batches(keras.utils.PyDataset):
    """Shuffled, augmented batches without end. A pass shows `rows`, by default each image once."""

    num_batches = None

    def __init__(
        self, split: Split, recipe: Recipe, seed: int, rows: np.ndarray | None = None
    ) -> None:
        super().__init__()
        self.split, self.recipe, self.seed, self.first_step = split, recipe, seed, 0
        self.rows = np.arange(len(split)) if rows is None else rows
        self._batches_of_pass = functools.lru_cache(1)(self._shuffled)

    def __getitem__(self, index: int) -> Batch:
        number, place = divmod(self.first_step + index, self.recipe.steps_per_pass(len(self.rows)))
        images, labels = self.split.batch(self._batches_of_pass(number)[place])
        if self.recipe.augment:
            rng = np.random.default_rng([self.seed, number, 1 + place])
            images = np.asarray(self.recipe.augment(images, rng), "float32")
        return images, labels

    def for_fit(self) -> Any:
        """Return the input of `fit`, without `tf.data`'s autotuning, which can double its time."""
        if not TENSORFLOW:
            return self
        import tensorflow as tf

        shape = (None, *self.split.images.shape[1:])
        dataset = tf.data.Dataset.from_generator(
            lambda: map(self.__getitem__, itertools.count()),
            output_signature=(tf.TensorSpec(shape), tf.TensorSpec((None,), "int32")),
        )
        options = tf.data.Options()
        options.autotune.enabled = False
        return dataset.prefetch(2).with_options(options)

    def _shuffled(self, number: int) -> list[np.ndarray]:
        order = np.random.default_rng([self.seed, number]).permutation(self.rows)
        # Equal batches, since a last one of a single image would upset batch norm.
        return np.array_split(order, self.recipe.steps_per_pass(len(order)))


class InOrder(keras.utils.PyDataset):
    """Each image once, unchanged."""

    def __init__(self, split: Split, batch_size: int) -> None:
        super().__init__()
        self.split, self.batch_size = split, batch_size

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self.batch_size)

    def __getitem__(self, index: int) -> Batch:
        return self.split.batch(slice(index * self.batch_size, (index + 1) * self.batch_size))
