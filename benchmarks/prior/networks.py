"""The suite's networks, small enough to train hundreds of times on a CPU.

They pool before batch norm, which on a CPU costs more than the convolutions at full size.
"""

import keras
from keras import layers

from keras_fbr.backend import Tensor

Shape = tuple[int, int, int]


def small_kernels(input_shape: Shape, classes: int) -> keras.Model:
    """Five 3×3 convolutions of 16 to 64 channels, with dropout before a flattened head."""
    x = images = keras.Input(input_shape)
    for filters, pools in [(16, True), (32, True), (32, False), (64, True), (64, False)]:
        x = layers.ReLU()(_normalized(x, filters, 3, pools=pools))
    return _flattened(images, x, classes)


def residual(input_shape: Shape, classes: int) -> keras.Model:
    """Seven 3×3 convolutions: a stem, then two stages that each pool and have a residual block."""
    images = keras.Input(input_shape)
    x = layers.ReLU()(_normalized(images, 16, 3, _stem_stride(input_shape), pools=True))
    for filters in (32, 64):
        x = layers.ReLU()(_normalized(x, filters, 3, pools=True))
        branch = layers.ReLU()(_normalized(x, filters, 3))
        x = layers.ReLU()(x + _normalized(branch, filters, 3))
    return _pooled(images, x, classes)


def depthwise(input_shape: Shape, classes: int) -> keras.Model:
    """A 4×4 stem, then three pairs of a 5×5 depthwise convolution and a 1×1 one."""
    images = keras.Input(input_shape)
    x = layers.ReLU()(_normalized(images, 24, 4, 2 * _stem_stride(input_shape)))
    for filters, strides in [(48, 2), (64, 1), (128, 2)]:
        x = layers.DepthwiseConv2D(5, strides, "same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
        x = layers.ReLU()(_normalized(x, filters, 1))
    return _pooled(images, x, classes)


def unnormalized(input_shape: Shape, classes: int) -> keras.Model:
    """Three convolutions of 5×5, 3×3 and 3×3 with max-pooling and dropout, and no batch norm."""
    x = images = keras.Input(input_shape)
    for filters, size in [(16, 5), (32, 3), (64, 3)]:
        x = layers.MaxPooling2D()(layers.Conv2D(filters, size, 1, "same", activation="relu")(x))
    return _flattened(images, x, classes)


def _stem_stride(input_shape: Shape) -> int:
    return max(1, input_shape[0] // 32)


def _normalized(
    x: Tensor, filters: int, size: int, strides: int = 1, pools: bool = False
) -> Tensor:
    x = layers.Conv2D(filters, size, strides, "same", use_bias=False)(x)
    return layers.BatchNormalization(momentum=0.9)(layers.MaxPooling2D()(x) if pools else x)


def _pooled(images: Tensor, x: Tensor, classes: int) -> keras.Model:
    return keras.Model(images, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


def _flattened(images: Tensor, x: Tensor, classes: int) -> keras.Model:
    return keras.Model(images, layers.Dense(classes)(layers.Dropout(0.3)(layers.Flatten()(x))))
