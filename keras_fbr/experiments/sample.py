"""The real images that ship with the package."""

from pathlib import Path

import numpy as np

from keras_fbr.data.pixels import to_unit_range

FASHION = Path(__file__).with_name("fashion_mnist_sample.npz")
EUROSAT = Path(__file__).with_name("eurosat_sample.zip")


def fashion_sample() -> list[tuple[np.ndarray, np.ndarray]]:
    """Load the package's sample of Fashion-MNIST (Zalando Research, MIT licence).

    Returns:
        Pairs of images `(n, 28, 28, 1)` in 0..1 and labels `(n,)` in 0..9: 1,000 to train on,
        500 to validate on and 2,000 to test on.

    Example:

    >>> (images, labels), validation, test = keras_fbr.experiments.fashion_sample()
    >>> images.shape
    (1000, 28, 28, 1)
    """
    with np.load(FASHION) as data:
        splits = [(data[f"x_{name}"], data[f"y_{name}"]) for name in ("train", "val", "test")]
    return [(to_unit_range(images[..., None]), labels.astype("int32")) for images, labels in splits]
