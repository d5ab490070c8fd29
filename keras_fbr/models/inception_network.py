"""The small GoogLeNet of the Green's function paper (Beaini et al., arXiv:2003.05182)."""

from collections.abc import Callable, Sequence

import keras
from keras import layers

from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor
from keras_fbr.layers import GID
from keras_fbr.models.checks import channel_axis, image_input


def inception(
    input_shape: Sequence[int | None] = (28, 28, 1),
    classes: int = 10,
    gid: bool | Callable[[], keras.Layer] = True,
    head: str = "pool",
) -> keras.Model:
    """Two inception modules, each followed by `GID` if asked and by a max-pool (section 2.3).

    The paper trains it with Adam at 1e-4 and batches of 50.

    Args:
        input_shape: Shape of one image, with pixels in 0..1.
        classes: Number of logits.
        gid: Whether `GID()` follows each module, or a function that makes the layer to put there.
        head: `"pool"` averages the last maps, as GoogLeNet does; `"flatten"` flattens them.

    Returns:
        An uncompiled model from `(batch, *input_shape)` to logits `(batch, classes)`.

    Example:

    >>> model = keras_fbr.models.inception(gid=lambda: keras_fbr.GID(boundary="neumann"))
    >>> model.output_shape
    (None, 10)
    """
    check_choice("head", head, ("pool", "flatten"))
    if isinstance(gid, keras.Layer) or not (isinstance(gid, bool) or callable(gid)):
        raise ValueError(
            "`gid` must be True, False or a function that makes a new layer for each module, "
            f"such as `lambda: GID(mix='scale')`. Received: gid={gid!r}"
        )
    x = images = image_input(input_shape, classes, smallest=4, flattens=head == "flatten")
    for number, filters in enumerate((16, 32), start=1):
        x = _module(x, filters, f"module{number}")
        if gid:
            x = (gid() if callable(gid) else GID(name=f"gid{number}"))(x)
        x = layers.MaxPooling2D(name=f"pool{number}")(x)
    x = (layers.GlobalAveragePooling2D if head == "pool" else layers.Flatten)(name="head")(x)
    return keras.Model(images, layers.Dense(classes, name="logits")(x), name="inception")


def _module(x: Tensor, filters: int, name: str) -> Tensor:
    def convolution(size: int, role: str) -> keras.Layer:
        return layers.Conv2D(
            filters, size, padding="same", activation="relu", name=f"{name}_{role}"
        )

    pooled = layers.MaxPooling2D(3, strides=1, padding="same", name=f"{name}_pool")(x)
    branches = [
        convolution(1, "1x1")(x),
        convolution(3, "3x3")(convolution(1, "3x3_reduce")(x)),
        convolution(5, "5x5")(convolution(1, "5x5_reduce")(x)),
        convolution(1, "pool_project")(pooled),
    ]
    return layers.Concatenate(channel_axis(), name=name)(branches)
