import numpy as np

from keras_fbr.arguments import check_integer
from keras_fbr.banks.sampling import Size, distinct, plane


def gabor(size: Size, orientations: int = 10, frequencies: int = 7) -> np.ndarray:
    """Gabor filters: the real part of the FBR paper's equation 1, with σ = 1/f, γ = 1, ψ = 0.

    Frequencies rise in equal ratios from one cycle across the longer side to one cycle in two
    pixels. Orientations divide half a turn evenly. Filters that vanish or coincide on a small
    or thin grid are dropped.

    Args:
        size: An integer, or `(height, width)`.
        orientations: Number of orientations.
        frequencies: Number of frequencies.

    Returns:
        Unit-norm filters of shape `(count, height, width)`, by frequency and then orientation.

    Example:

    >>> keras_fbr.banks.gabor(7).shape
    (70, 7, 7)
    """
    check_integer("orientations", orientations, minimum=1)
    check_integer("frequencies", frequencies, minimum=1)
    x, y = plane(size, "Gabor")
    filters = [
        np.exp(-(x**2 + y**2) * frequency**2 / 2)
        * np.cos(2 * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)))
        for frequency in np.geomspace(1 / max(x.shape), 1 / 2, frequencies)
        for angle in np.pi * np.arange(orientations) / orientations
    ]
    return distinct(np.array(filters))
