"""Checks of the arguments that every factory takes."""

from collections.abc import Sequence

import keras

from keras_fbr.arguments import check_integer
from keras_fbr.backend import Tensor


def image_input(input_shape: Sequence[int | None], classes: int, smallest: int) -> Tensor:
    """Return the input of a classifier whose pooling needs `smallest` pixels a side."""
    check_integer("classes", classes, minimum=1)
    if not isinstance(input_shape, tuple | list) or len(input_shape) != 3:
        raise ValueError(
            "`input_shape` must hold height, width and channels, such as (28, 28, 1). "
            f"Received: input_shape={input_shape}"
        )
    sides = input_shape[1:] if channel_axis() == 1 else input_shape[:2]
    if any(side is not None and side < smallest for side in sides):
        raise ValueError(
            f"`input_shape` must be at least {smallest} pixels a side, because this model pools "
            f"by that factor. Resize the images. Received: input_shape={input_shape}"
        )
    return keras.Input(tuple(input_shape), name="image")


def channel_axis() -> int:
    return 1 if keras.config.image_data_format() == "channels_first" else -1
