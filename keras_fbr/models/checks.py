"""Checks of the arguments that every factory takes."""

from collections.abc import Iterable

import keras

from keras_fbr.arguments import check_integer
from keras_fbr.backend import Tensor


def image_input(
    input_shape: Iterable[int | None], classes: int, smallest: int, flattens: bool = True
) -> Tensor:
    """Return the input of a classifier whose pooling needs `smallest` pixels a side."""
    check_integer("classes", classes, minimum=1)
    shape = tuple(input_shape) if isinstance(input_shape, Iterable) else ()
    channels_first = channel_axis() == 1
    order = "channels, height and width" if channels_first else "height, width and channels"
    received = f"Received: input_shape={input_shape}"
    if len(shape) != 3 or not shape[0 if channels_first else 2]:
        raise ValueError(f"`input_shape` must hold {order}. {received}")
    sides = shape[1:] if channels_first else shape[:2]
    if flattens and None in sides:
        raise ValueError(f"`input_shape` must be known, since this model flattens. {received}")
    if any(side is not None and side < smallest for side in sides):
        raise ValueError(
            f"`input_shape` must be at least {smallest} pixels a side, because this model pools by "
            f"that factor. Keras's image data format reads it as {order}. {received}"
        )
    return keras.Input(shape, name="image")


def channel_axis() -> int:
    return 1 if keras.config.image_data_format() == "channels_first" else -1
