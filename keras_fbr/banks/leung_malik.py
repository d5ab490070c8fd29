import numpy as np

from keras_fbr.banks.gaussian import bell, derivative
from keras_fbr.banks.sampling import Size, distinct, plane

ORIGINAL_SIZE = 49
ORIGINAL_SCALES = np.sqrt(2) ** np.arange(1, 5)
ORIENTATIONS = 6
ELONGATION = 3


def leung_malik(size: Size) -> np.ndarray:
    """The Leung-Malik texture filters: edges, bars and spots, each with zero mean.

    At size 49 these are the filters of Oxford's Visual Geometry Group. At other sizes every σ
    is multiplied by `sqrt(longer side / 49)`: in plain proportion, the finer filters would fall
    between the pixels of a convolution kernel. Filters that vanish or coincide on a small or
    thin grid are dropped.

    Args:
        size: An integer, or `(height, width)`.

    Returns:
        Unit-norm filters of shape `(count, height, width)`: 18 edges and 18 bars, each by scale
        and then orientation, then a Gaussian and two Laplacians of Gaussians at four scales.

    Example:

    >>> keras_fbr.banks.leung_malik(7).shape
    (48, 7, 7)
    """
    x, y = plane(size, "Leung-Malik")
    scales = ORIGINAL_SCALES * np.sqrt(max(x.shape) / ORIGINAL_SIZE)
    filters = [
        derivative(x / scale, y / scale, angle, order, ELONGATION)
        for order in (1, 2)
        for scale in scales[:3]
        for angle in np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
    ]
    for scale in scales:
        radius = np.hypot(x, y) / scale
        filters += [bell(radius), _laplacian(radius), _laplacian(radius / 3)]
    return distinct(np.array([values - values.mean() for values in filters]))


def _laplacian(radius: np.ndarray) -> np.ndarray:
    return (radius**2 - 2) * bell(radius)
