"""Table 1's rival: the Gabor Convolutional Network (Luan et al., arXiv:1705.01450)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

ORIENTATIONS, WIDTHS = 4, (20, 40, 80, 160)


def modulators(size: int, scale: int) -> np.ndarray:
    """Real Gabor wavelets, each scaled to span 0..1: `(size, size, ORIENTATIONS)`.

    The wave number is π/2 at scale 1 and falls by √2 a scale, under an envelope of σ = π/k.
    """
    k = np.pi / 2 ** ((scale + 1) / 2)
    y, x = np.indices((size, size))[..., None] - (size - 1) / 2
    angles = np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
    wave = np.cos(k * (x * np.cos(angles) + y * np.sin(angles))) - np.exp(-(np.pi**2) / 2)
    filters = np.exp(-(k**2) * (x**2 + y**2) / (2 * np.pi**2)) * wave
    return (filters - filters.min((0, 1))) / np.ptp(filters, (0, 1))


class GaborConv(layers.Layer):
    """Each learned kernel, multiplied by each modulator, gives one output channel.

    Maps `(batch, height, width, channels)` to `filters * ORIENTATIONS` channels, with a filter's
    orientations side by side.
    """

    def __init__(self, filters: int, size: int, scale: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.size = filters, size
        self.modulators = modulators(size, scale).astype("float32")[:, :, None, None]

    def build(self, input_shape: Sequence[int]) -> None:
        shape = (self.size, self.size, input_shape[-1], self.filters)
        self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel")

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        modulated = ops.expand_dims(self.kernel, -1) * self.modulators
        kernel = ops.reshape(modulated, (*self.kernel.shape[:3], -1))
        return ops.conv(inputs, kernel, padding="same")


def gcn(input_shape: Sequence[int], classes: int, size: int = 3) -> keras.Model:
    """Four Gabor convolutions, the maximum over places and orientations, and two dense layers."""
    images = keras.Input(input_shape)
    x = layers.Concatenate()([images] * ORIENTATIONS)
    for scale, filters in enumerate(WIDTHS, start=1):
        x = GaborConv(filters, size, scale)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
        x = (layers.MaxPooling2D if scale < len(WIDTHS) else layers.GlobalMaxPooling2D)()(x)
    x = layers.Reshape((WIDTHS[-1], ORIENTATIONS))(x)
    x = layers.GlobalMaxPooling1D("channels_first")(x)
    x = layers.Dropout(0.5)(layers.Dense(1024, activation="relu")(x))
    return keras.Model(images, layers.Dense(classes)(x), name="gcn")
