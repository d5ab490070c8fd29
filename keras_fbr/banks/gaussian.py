import numpy as np

from keras_fbr.banks.sampling import Size, distinct, plane

SCALES = np.sqrt([0.5, 1, 2])
# For derivatives of order 0, 1 and 2.
ORIENTATIONS = (1, 8, 4)
# Beyond this side the filters grow with the kernel, whose stride may be as large.
USUAL_SIDE = 7


def gaussian(size: Size) -> np.ndarray:
    """Small, smooth filters: a Gaussian with its first and second derivatives, at three scales.

    σ is 0.7, 1 and 1.4 pixels, and grows in proportion along a side longer than 7. This bank is
    not the paper's. It is the one that `"auto"` picks, since it did best on little data. Filters
    that vanish or coincide on a small or thin grid are dropped.

    Args:
        size: An integer, or `(height, width)`.

    Returns:
        Unit-norm filters of shape `(count, height, width)`: at each scale a blur, then edges in
        8 orientations, then bars in 4.

    Example:

    >>> keras_fbr.banks.gaussian(7).shape
    (39, 7, 7)
    """
    x, y = plane(size, "Gaussian")
    tall, wide = np.maximum(1, np.divide(x.shape, USUAL_SIDE))
    filters = [
        derivative(x / wide / scale, y / tall / scale, np.pi * turn / count, order)
        for scale in SCALES
        for order, count in enumerate(ORIENTATIONS)
        for turn in range(count)
    ]
    return distinct(np.array(filters))


def bell(distance: np.ndarray) -> np.ndarray:
    return np.exp(-(distance**2) / 2)


def derivative(
    x: np.ndarray, y: np.ndarray, angle: float, order: int, elongation: float = 1
) -> np.ndarray:
    """A unit Gaussian, stretched along a line at `angle` and differentiated across it."""
    along = x * np.cos(angle) - y * np.sin(angle)
    across = x * np.sin(angle) + y * np.cos(angle)
    hermite = (1, -across, across**2 - 1)[order]
    return hermite * bell(across) * bell(along / elongation)
