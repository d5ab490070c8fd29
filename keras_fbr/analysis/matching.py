"""Each learned slice beside its nearest filter."""

import dataclasses

import keras
import numpy as np

from keras_fbr.attach.defaults import default_penalty
from keras_fbr.kernels import Kernel, as_slices
from keras_fbr.regularizers import FBR


@dataclasses.dataclass
class Match:
    """A kernel's slices and what they are pulled to, both `(in * out, *size)`."""

    slices: np.ndarray
    nearest: np.ndarray
    indices: np.ndarray
    bank_size: int


def measuring_fbr(kernel: Kernel) -> FBR:
    """The kernel's own FBR, or else the one that `regularize` would give it."""
    return kernel.fbr or default_penalty()


def match(kernel: Kernel, regularizer: FBR | None = None) -> Match:
    if not isinstance(regularizer, FBR | None):
        raise ValueError(
            f"`regularizer` must be None or an FBR. Received: regularizer={regularizer!r}"
        )
    fbr, values = regularizer or measuring_fbr(kernel), kernel.values()
    try:
        bank_size = len(fbr.filters(values.shape))
    except ValueError as error:
        raise ValueError(f"Cannot measure '{kernel.name}'. {error}") from error
    indices, nearest = map(keras.ops.convert_to_numpy, fbr.nearest(values))
    return Match(as_slices(values), as_slices(nearest), indices.ravel(), bank_size)
