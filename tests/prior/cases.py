"""Small models and images, and what a prior did to a model."""

import keras
import numpy as np
from keras import layers
from scipy import ndimage

from keras_fbr.banks import Bank
from keras_fbr.kernels import find_kernels
from tests.support import to_numpy


def smooth_images(*shape):
    """Noise whose neighbouring pixels are alike, as a photograph's are."""
    noise = np.random.default_rng(0).normal(size=shape)
    blurred = ndimage.gaussian_filter(noise, 1.0, axes=range(1, len(shape) - 1), mode="wrap")
    return (blurred / blurred.std() + 0.1 * noise).astype("float32")


IMAGES = smooth_images(16, 10, 10, 3)
TARGETS = np.random.default_rng(1).normal(size=(16, 2)).astype("float32")


def stack(*parts, shape=(10, 10, 3)):
    return keras.Sequential([keras.Input(shape), *parts])


def classifier(**options):
    return stack(
        layers.Conv2D(4, 5, name="first", **options),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(),
        layers.Conv2D(4, 3, name="second"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(2, name="head"),
    )


def bases(model):
    return {k.name: to_numpy(k.coordinates.basis) for k in find_kernels(model) if k.coordinates}


def is_whitened(basis):
    """Any other basis is a multiple of the bank's."""
    own = Bank("auto").basis(round(len(basis) ** 0.5))
    return not np.allclose(basis / np.linalg.norm(basis), own / np.linalg.norm(own), atol=1e-5)


def strengths(model):
    kernels = [kernel for kernel in find_kernels(model) if kernel.coordinates]
    return {kernel.name: float(to_numpy(kernel.coordinates.strength)) for kernel in kernels}


@keras.saving.register_keras_serializable(package="tests")
class Block(keras.Layer):
    """Makes its layers late and leaves them unbuilt, as many users' blocks do."""

    def build(self, input_shape):
        self.convolution = layers.Conv2D(input_shape[-1], 3, padding="same", name="inner")
        self.norm, self.dropout = layers.BatchNormalization(), layers.Dropout(0.5)

    def call(self, x, shortcut=None, training=False):
        y = self.dropout(self.norm(self.convolution(x), training=training), training=training)
        return y + (x if shortcut is None else shortcut)
