"""The basis of a first layer: filters whose responses to the user's images are equally strong."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_fbr.banks.gaussian import USUAL_SIDE
from keras_fbr.banks.lookup import Bank, unit_norm
from keras_fbr.kernels import Kernel

# The window falls to 1/e at this many pixels from the centre, and never below its floor.
WINDOW_RADIUS, WINDOW_FLOOR = 3, 0.03
# Added to each power, as a share of the largest, so that noise and empty bands stay bounded.
POWER_FLOOR = 1e-4
VALUES_PER_BATCH = 2**19


def windowed_cosines(size: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Return the DCT filters, faded toward the edge, as rows of unit norm."""
    # A kernel that moves far, such as a patch embedding, must see all of its patch.
    radii = np.maximum(WINDOW_RADIUS * np.maximum(1, np.divide(size, USUAL_SIDE)), strides)
    offsets = np.indices(size).reshape(len(size), -1).T - (np.array(size) - 1) / 2
    window = np.exp(-np.square(offsets / radii).sum(axis=1)) + WINDOW_FLOOR
    rows = Bank("dct").directions(size) * window
    # All but the first sum to zero, so that they are blind to the images' mean.
    rows[1:] -= np.outer(rows[1:].sum(axis=1), window / window.sum())
    return unit_norm(rows)


def patches(kernel: Kernel, planes: np.ndarray) -> np.ndarray:
    """Return some of the patches that a kernel meets in `(batch, channels, *sides)`, as rows."""
    steps = kernel.layer.dilation_rate
    spans = [(side - 1) * step + 1 for side, step in zip(kernel.size, steps, strict=True)]
    if kernel.layer.padding != "valid":
        planes = np.pad(planes, [(0, 0), (0, 0), *((s // 2, (s - 1) // 2) for s in spans)])
    windows = sliding_window_view(planes, spans, tuple(range(2, planes.ndim)))
    taps: tuple[Any, ...] = (..., *(slice(None, None, step) for step in steps))
    windows = windows[taps]
    places, pixels = windows.shape[: planes.ndim], math.prod(kernel.size)
    count = min(math.prod(places), max(256, VALUES_PER_BATCH // pixels))
    chosen = np.random.default_rng(0).choice(math.prod(places), count, replace=False)
    return windows[np.unravel_index(chosen, places)].reshape(count, pixels).astype("float64")


def whitening_basis(kernel: Kernel, rows: np.ndarray) -> np.ndarray | None:
    """Scale each filter so that its mean square response to the patches is 1.

    The layer then starts as it would on white noise of unit variance, at any scale of pixels.
    Patches that are all zero have no scale, and give `None`.
    """
    filters = windowed_cosines(kernel.size, kernel.layer.strides)
    powers = np.square(rows @ filters.T).mean(axis=0)
    if not powers.any():
        return None
    return filters.T / np.sqrt(powers + POWER_FLOOR * powers.max())
