"""The feature maps of convolutions, however deeply they are nested."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_fbr.arguments import shape_fits
from keras_fbr.internals import all_layers
from keras_fbr.kernels import Kernel
from keras_fbr.watching import watching

# When one of these takes a convolution's output, its own output is the feature map.
NORMS_AND_ACTIVATIONS = (
    layers.BatchNormalization,
    layers.GroupNormalization,
    layers.LayerNormalization,
    layers.Activation,
    layers.ELU,
    layers.LeakyReLU,
    layers.PReLU,
    layers.ReLU,
)


def check_images(model: keras.Layer, images: Any) -> np.ndarray:
    """Return `images` as an array that the model can take."""
    if not (isinstance(images, np.ndarray | list | tuple) or ops.is_tensor(images)):
        raise ValueError(
            f"`images` must be an array or a tensor. Received: {type(images).__name__}"
        )
    images = np.asarray(ops.convert_to_numpy(images), "float32")
    expected = getattr(model, "input_shape", images.shape)
    if not isinstance(expected, tuple):
        raise ValueError(f"`images` needs a model with one input. '{model.name}' takes {expected}.")
    if not shape_fits(images.shape, (None, *expected[1:])) or images.size == 0:
        raise ValueError(
            f"`images` must be one or more inputs of shape {expected[1:]}. "
            f"Received: an array of shape {images.shape}"
        )
    if not np.isfinite(images).all():
        raise ValueError("`images` must be finite. Received: an array with a NaN or infinity")
    return images


def feature_maps(
    model: keras.Layer, kernels: list[Kernel], batch: np.ndarray
) -> Iterator[tuple[Kernel, np.ndarray]]:
    """Run a batch, and yield the maps `(batch, channels, *sides)` of each call of each layer."""
    calls: list[tuple[keras.Layer, Any]] = []

    def record(layer: keras.Layer, inputs: Any, run: Callable[[Any], Any]) -> Any:
        outputs = run(inputs)
        if isinstance(layer, NORMS_AND_ACTIVATIONS):
            calls[:] = [(source, outputs if maps is inputs else maps) for source, maps in calls]
        else:
            calls.append((layer, keras.tree.flatten(outputs)[0]))
        return outputs

    followers = [layer for layer in all_layers(model) if isinstance(layer, NORMS_AND_ACTIVATIONS)]
    with watching(followers + [kernel.layer for kernel in kernels], record):
        model(batch, training=False)
    for kernel in kernels:
        for maps in (maps for layer, maps in calls if layer is kernel.layer):
            yield kernel, kernel.as_planes(maps)
