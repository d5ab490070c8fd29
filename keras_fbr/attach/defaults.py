"""The penalty that `regularize` attaches when it is given none."""

import numpy as np

from keras_fbr.regularizers import FBR

MAX_STRENGTH = 1e-2
MAX_PENALTY = 0.1


def default_bank(size: tuple[int, ...]) -> str:
    """The paper's bank where a kernel has room for oriented filters, and a full basis elsewhere."""
    return "gabor+lm" if len(size) == 2 and min(size) >= 3 else "dct"


def default_penalty(kernel: np.ndarray) -> FBR:
    """Return the regularizer for a kernel with these values.

    The scaled match leaves a trained kernel's amplitude and sign alone. Its distance is at most
    the kernel's squared norm, so dividing by that norm keeps the penalty of any layer, however
    wide and however large its weights, at about `MAX_PENALTY` or less.
    """
    squared_norm = float(np.nansum(np.square(kernel)))
    strength = MAX_PENALTY / max(squared_norm, MAX_PENALTY / MAX_STRENGTH)
    return FBR(float(f"{strength:.2g}"), bank=default_bank(kernel.shape[:-2]), match="scaled")
