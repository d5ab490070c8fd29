"""Seamless cloning (Pérez, Gangnet and Blake, "Poisson Image Editing", 2003)."""

import math

import keras
import numpy as np
from keras import ops

from keras_fbr import backend
from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.reconstruction import reconstruct

LAST = "channels_last"


def clone(
    source: Tensor, target: Tensor, mask: Tensor, *, data_format: str | None = None
) -> Tensor:
    """Paste `source` into `target` where `mask` is not zero, so that no seam shows.

    Inside the mask the result has the gradient nearest to the source's, and outside it is the
    target. Where the mask reaches the image's border, the result is free there.

    Args:
        source: One image, or a batch of images or volumes, at any pixel scale.
        target: The same shape and scale. Crop or shift the source first to place it.
        mask: Of any outline. It broadcasts to the images, or has just their spatial shape.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras's setting.

    Returns:
        A tensor like `target`. Integer pixels are rounded and clipped to the range of their type,
        and floats are left as they come.

    Example:

    >>> source, target = np.uint8([[0, 9, 0]]), np.uint8([[100, 0, 200]])
    >>> keras.ops.convert_to_numpy(keras_fbr.poisson.clone(source, target, source)).tolist()
    [[100, 159, 200]]
    """
    data_format = maps.resolve_data_format(data_format)
    maps.check_concrete("source", source)
    maps.check_concrete("target", target)
    given_dtype = keras.backend.standardize_dtype(getattr(target, "dtype", None))
    source, target = ops.convert_to_tensor(source), ops.convert_to_tensor(target)
    shape, dtype = tuple(target.shape), ops.dtype(target)
    is_float = "float" in dtype
    same_scale = "float" in ops.dtype(source) if is_float else ops.dtype(source) == dtype
    if tuple(source.shape) != shape or not same_scale or dtype == "bool":
        raise ValueError(
            "`source` and `target` must have one shape, and be both floats or both of one integer "
            f"type. Received: {ops.dtype(source)} of shape {tuple(source.shape)} and {dtype} of "
            f"shape {shape}"
        )
    # JAX and PyTorch widen some integer types, and the range is that of the type that came.
    limits = None if is_float else np.iinfo(given_dtype if "int" in given_dtype else dtype)
    if len(shape) == 2:
        grey = _clone(source[None, ..., None], target[None, ..., None], mask, limits, LAST)
        return grey[0, ..., 0]
    if len(shape) == 3:
        return _clone(source[None], target[None], mask, limits, data_format)[0]
    maps.split_shape("target", shape, data_format)
    return _clone(source, target, mask, limits, data_format)


def _clone(
    source: Tensor, target: Tensor, mask: Tensor, limits: np.iinfo | None, data_format: str
) -> Tensor:
    dtype = ops.dtype(target)
    new, old = (maps.to_solver(x, data_format, dtype) for x in (source, target))
    rule = "`source` and `target` must be finite. Received: a pixel that is not"
    backend.require(ops.all(ops.isfinite(new + old)), rule)
    inside = maps.broadcast("mask", mask, old, data_format) != 0
    # The result is the source plus the smoothest correction that meets the target outside.
    flat = ops.concatenate([ops.zeros_like(old)] * (len(old.shape) - 2), -1)
    fixed = ops.where(inside, 0.0, math.inf)
    cloned = new + reconstruct(flat, old - new, fixed, data_format=LAST)
    if limits:
        cloned = ops.clip(ops.round(cloned), float(limits.min), float(limits.max))
    inside, cloned = (maps.from_solver(x, data_format) for x in (inside, ops.cast(cloned, dtype)))
    return ops.where(inside, cloned, target)
