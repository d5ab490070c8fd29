"""Time `train`'s augmentation beside Keras's layers for the same changes, in a traced function.

python -m benchmarks.augmentation
"""

from functools import partial

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from benchmarks.timing import label, median_times, print_header, print_row
from keras_fbr.classifier.augmentation import Augmentation


def measure(shape: tuple[int, ...]) -> None:
    moves = [
        layers.RandomRotation(0.05),
        layers.RandomZoom(0.25),
        layers.RandomTranslation(0.1, 0.1),
    ]
    light = layers.RandomColorJitter((0, 1), 0.5, 0.5, 0.5, 0.1)
    erasing = layers.RandomErasing(value_range=(0, 1))
    stack = keras.Sequential([layers.RandomFlip("horizontal"), *moves, light, erasing])
    rng = np.random.default_rng(0)
    images = rng.random(shape, "float32")
    stack.build(shape)
    traced = tf.function(lambda x: stack(x, training=True))
    ours = partial(Augmentation("mirror", 1), images, rng)
    times = median_times({"Keras": partial(traced, tf.constant(images)), "ours": ours})
    print_row([label(shape), *times.values(), times["Keras"] / times["ours"]])


if __name__ == "__main__":
    print_header("batch", "Keras, ms", "ours, ms", "times as fast")
    for side in (32, 64, 128):
        measure((64, side, side, 3))
