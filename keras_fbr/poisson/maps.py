"""The layout, rank and dtype of the maps that users pass."""

import re

import keras
import numpy as np
from keras import ops

from keras_fbr import arrays
from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor

Shape = tuple[int | None, ...]

BLOCK_NAMES = {
    (2, 2): "x and y components",
    (2, 3): "an image, and x and y components",
    (3, 3): "x, y and z components",
    (3, 4): "an image, and x, y and z components",
}


def resolve_data_format(data_format: str | None) -> str:
    check_choice("data_format", data_format, (None, "channels_last", "channels_first"))
    return data_format or keras.config.image_data_format()


def split_shape(name: str, shape: Shape, data_format: str) -> tuple[Shape, int]:
    """Return the spatial size and the number of channels."""
    # A TensorFlow shape of unknown rank is false.
    if not shape or len(shape) not in (4, 5):
        raise ValueError(
            f"`{name}` must be one tensor of rank 4 (a batch of maps) or 5 (a batch of volumes). "
            f"Add the batch or channel axis if one is missing. Received: shape {shape}"
        )
    first = data_format == "channels_first"
    size, channels = (shape[2:], shape[1]) if first else (shape[1:-1], shape[-1])
    if not channels:
        raise ValueError(
            f"`{name}` must have a known, positive number of channels. "
            f"Received: shape {tuple(shape)} with data_format={data_format!r}"
        )
    if any(isinstance(n, int) and n == 0 for n in size):
        raise ValueError(f"`{name}` must have at least one pixel. Received: shape {tuple(shape)}")
    return tuple(size), channels


def join_shape(batch: int | None, size: Shape, channels: int, data_format: str) -> Shape:
    return (batch, channels, *size) if data_format == "channels_first" else (batch, *size, channels)


def check_blocks(subject: str, channels: int, rank: int, blocks: int, cure: str) -> None:
    if channels % blocks:
        raise ValueError(
            f"{subject} must be a multiple of {blocks}, to hold {BLOCK_NAMES[rank, blocks]} in "
            f"equal blocks. {cure} Received: {channels}"
        )


def check_concrete(name: str, x: Tensor) -> None:
    if keras.backend.is_keras_tensor(x):
        raise ValueError(
            f"`{name}` must hold values. In a Functional model, use one of the layers, or call "
            f"this function inside a layer of your own. Received: {x}"
        )


def to_solver(x: Tensor, data_format: str, dtype: str) -> Tensor:
    """Return `x` channels-last, in float64 if `dtype` is that and otherwise in float32."""
    if "complex" in ops.dtype(x):
        raise ValueError(f"Maps must be real: make each part a channel. Received: {ops.dtype(x)}")
    # The conversion caps float64 where Keras's 64-bit mode is off, as every later op would.
    x = ops.convert_to_tensor(arrays.as_dtype(x, "float64" if dtype == "float64" else "float32"))
    rank = len(x.shape)
    return ops.transpose(x, [0, *range(2, rank), 1]) if data_format == "channels_first" else x


def broadcast(name: str, x: Tensor, like: Tensor, data_format: str) -> Tensor:
    """Bring a user's array to the shape and dtype of `like`, which is channels-last."""
    check_concrete(name, x)
    x = x if hasattr(x, "dtype") else np.asarray(x)
    if not re.search("bool|int|float", str(x.dtype)):
        raise ValueError(f"`{name}` must hold real numbers. Received: {x.dtype}")
    x = ops.cast(x, like.dtype)
    given, target = tuple(x.shape), tuple(from_solver(like, data_format).shape)

    def fits(shape: Shape, sizes: Shape, others: tuple[int, ...] = ()) -> bool:
        known = [pair for pair in zip(shape, sizes, strict=True) if set(map(type, pair)) == {int}]
        return all(n in (size, *others) for n, size in known)

    if len(given) == len(target) - 2 and fits(given, tuple(like.shape[1:-1])):
        return ops.broadcast_to(x[None, ..., None], ops.shape(like))
    missing = len(target) - len(given)
    if missing < 0 or not fits(given, target[missing:], others=(1,)):
        raise ValueError(
            f"`{name}` must broadcast to the shape {target}, or have just its spatial shape. "
            f"Received: shape {given}"
        )
    x = to_solver(x[(None,) * missing], data_format, ops.dtype(like))
    return ops.broadcast_to(x, ops.shape(like))


def from_solver(x: Tensor, data_format: str) -> Tensor:
    last = len(x.shape) - 1
    return ops.transpose(x, [0, last, *range(1, last)]) if data_format == "channels_first" else x
