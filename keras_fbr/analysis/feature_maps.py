"""The feature maps of convolutions, however deeply they are nested."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_fbr.kernels import Kernel, walk

# When one of these takes a convolution's output, its own output is the feature map.
FINISHERS = (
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
    sides = zip(expected[1:], images.shape[1:], strict=False)
    fits = len(expected) == images.ndim and all(want in (None, got) for want, got in sides)
    if not fits or images.size == 0:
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

    def record(layer: keras.Layer, inputs: Any, outputs: Any) -> None:
        if not isinstance(layer, FINISHERS):
            calls.append((layer, keras.tree.flatten(outputs)[0]))
            return
        calls[:] = [(source, outputs if maps is inputs else maps) for source, maps in calls]

    watched = [path[-1] for path in walk(model) if isinstance(path[-1], FINISHERS)]
    watched += [kernel.layer for kernel in kernels]
    with contextlib.ExitStack() as stack:
        for layer in {id(layer): layer for layer in watched}.values():
            stack.enter_context(_recording(layer, record))
        model(batch, training=False)
    for kernel in kernels:
        for maps in (maps for layer, maps in calls if layer is kernel.layer):
            values = ops.convert_to_numpy(ops.cast(maps, "float32"))
            # A ConvLSTM's time steps join the batch.
            values = values.reshape(-1, *values.shape[-len(kernel.size) - 1 :])
            channels_last = kernel.layer.data_format == "channels_last"
            yield kernel, np.moveaxis(values, -1, 1) if channels_last else values


@contextlib.contextmanager
def _recording(layer: keras.Layer, record: Callable[..., None]) -> Iterator[None]:
    # A model of the inner outputs cannot be made for nested or subclassed models.
    call = layer.call

    def recorded_call(*args: Any, **kwargs: Any) -> Any:
        outputs = call(*args, **kwargs)
        record(layer, args[0] if args else None, outputs)
        return outputs

    layer.call = recorded_call
    try:
        yield
    finally:
        del layer.call
