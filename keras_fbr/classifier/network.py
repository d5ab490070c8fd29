"""The residual network that `train` fits, and the classifier that it ships."""

import keras
import numpy as np
from keras import layers, ops

from keras_fbr.backend import Tensor
from keras_fbr.classifier.invariance import FLIPS
from keras_fbr.data.pixels import Range, Shape

STEM_FILTERS = 24
# The channels of each stage, and its residual blocks.
STAGES = ((32, 0), (64, 1), (128, 1))
# Larger images are strided and pooled down to this side before the stages.
WORKING_SIDE = 44
RANGE_LAYER = "pixel_range"


def residual_network(images: np.ndarray, classes: int, keeps_places: bool) -> keras.Model:
    """Return a network from pixels in 0..1 to logits.

    `images` is a sample, which gives the input's size, mean and variance. With `keeps_places`, the
    last layer also sees where each feature is.
    """
    mean, variance = images.mean((0, 1, 2), float), images.var((0, 1, 2), float)
    x = inputs = keras.Input(images.shape[1:])
    x = layers.Normalization(mean=mean.tolist(), variance=(variance + 1e-6).tolist())(x)
    stride = 2 if _side(x) > WORKING_SIDE else 1
    x = _convolution(x, STEM_FILTERS, 2 + stride, stride)
    while _side(x) > WORKING_SIDE:
        x = _convolution(x, STEM_FILTERS, pools=True)
    for filters, blocks in STAGES:
        x = _convolution(x, filters, pools=_side(x) > 4)
        for _ in range(blocks):
            x = x + _convolution(_convolution(x, filters), filters)
    features = layers.GlobalAveragePooling2D()(x)
    if keeps_places:
        places = layers.Rescaling(1 / (3 * _side(x)))(layers.Flatten()(x))
        features = layers.Concatenate()([features, places])
    return keras.Model(inputs, layers.Dense(classes)(features), name="network")


def classifier(network: keras.Model, shape: Shape, pixel_range: Range, flips: str) -> keras.Model:
    """Wrap a network to take pixels at their own scale, and to average over the flips."""
    low, high = pixel_range
    images = keras.Input(shape, name="images")
    x = layers.Rescaling(1 / (high - low), -low / (high - low), name=RANGE_LAYER)(images)
    x = layers.ReLU(max_value=1.0, name="clip")(x)
    views = [network(ops.flip(x, axes) if axes else x) for axes in FLIPS[flips]]
    logits = layers.Average()(views) if len(views) > 1 else views[0]
    return keras.Model(images, layers.Softmax(name="probabilities")(logits), name="classifier")


def _convolution(
    x: Tensor, filters: int, size: int = 3, stride: int = 1, pools: bool = False
) -> Tensor:
    """Pool before batch norm, which on a CPU costs as much as the convolution at full size."""
    x = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
    x = layers.MaxPooling2D(padding="same")(x) if pools else x
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def _side(x: Tensor) -> float:
    return (x.shape[1] * x.shape[2]) ** 0.5
