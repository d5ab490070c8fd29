"""The default model of `compare`."""

import keras
from keras import layers

from keras_fbr.layers import GID
from keras_fbr.models.checks import image_input


def small_cnn(input_shape: tuple[int, int, int], classes: int, gid: bool = False) -> keras.Model:
    """Three convolutions with batch norm, small enough to compare every arm on a CPU.

    Args:
        input_shape: Shape of one image, with pixels in 0..1.
        classes: Number of logits.
        gid: Whether `GID()` precedes the last convolution.

    Returns:
        An uncompiled model from `(batch, *input_shape)` to logits `(batch, classes)`.

    Example:

    >>> keras_fbr.experiments.small_cnn((28, 28, 1), 10).output_shape
    (None, 10)
    """
    x = images = image_input(input_shape, classes, smallest=8)
    for number, (filters, size) in enumerate([(16, 7), (16, 5), (32, 5)], start=1):
        if gid and number == 3:
            x = GID(name="gid")(x)
        x = layers.Conv2D(filters, size, padding="same", use_bias=False, name=f"conv{number}")(x)
        x = layers.MaxPooling2D(name=f"pool{number}")(x)
        x = layers.BatchNormalization(momentum=0.9, name=f"norm{number}")(x)
        x = layers.ReLU(name=f"relu{number}")(x)
    logits = layers.Dense(classes, name="logits")(layers.Flatten(name="flatten")(x))
    return keras.Model(images, logits, name="small_cnn")
