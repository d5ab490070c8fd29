"""The layers and boundaries that tests run over."""

import numpy as np

import keras_fbr

METHODS = ["fft", "matrix"]
NAMES = ["GreenFunctionConv", "LI", "GI", "GID", "GIS"]
# Every distinct operator with each boundary that it has: name, boundary, padding.
OPERATORS = [
    (name, boundary, padding)
    for name in NAMES[1:]
    for boundary, padding in [("padded", 1), ("padded", 0), ("neumann", 4), ("dirichlet", 4)]
    if boundary != "dirichlet" or name == "LI"
]


def unmixed(name, **settings):
    if name != "GreenFunctionConv":
        settings["mix"] = None
    return getattr(keras_fbr, name)(**settings)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def inputs(name, size, solves=2, batch=2, seed=0):
    """Noise with a mean, so that the constant term matters."""
    blocks = {"GI": len(size), "GID": len(size), "GIS": len(size) + 1}.get(name, 1)
    return noise(batch, *size, solves * blocks, seed=seed) + 0.5
