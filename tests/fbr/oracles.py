"""The paper's formulas written literally, in NumPy float64, and small models to try them on."""

import keras
import numpy as np

from tests.support import to_numpy


def algorithm_1(kernel, bank, scaled=False):
    """Return the sum of squared distances to the nearest filters, and its gradient."""
    kernel = np.asarray(kernel, "float64")
    penalty, gradient = 0.0, np.zeros_like(kernel)
    for m in range(kernel.shape[-1]):
        for d in range(kernel.shape[-2]):
            k = kernel[..., d, m]
            candidates = [f * np.vdot(f, k) / np.vdot(f, f) if scaled else f for f in bank]
            nearest = min(candidates, key=lambda f, k=k: np.linalg.norm(k - f))
            penalty += np.sum((k - nearest) ** 2)
            gradient[..., d, m] = 2 * (k - nearest)
    return penalty, gradient


def equation_11(w):
    """Return ‖WᵀW − I‖ and its gradient."""
    error = w.T @ w - np.eye(w.shape[1])
    return np.linalg.norm(error), 2 * w @ error / np.linalg.norm(error)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(scale=0.3, size=shape).astype("float32")


def penalty_of(model):
    return sum(float(to_numpy(loss)) for loss in model.losses)


def small_model(regularizer=None):
    return keras.Sequential(
        [
            keras.Input((6, 6, 2)),
            keras.layers.Conv2D(3, 5, kernel_regularizer=regularizer, name="spatial"),
            keras.layers.Conv2D(1, 1, name="pointwise"),
        ]
    )


def no_loss(y_true, y_pred):
    """With this loss, only the penalty moves the weights."""
    return 0 * keras.ops.mean(y_pred, axis=(1, 2, 3))


IMAGES, TARGETS = normal(10, 6, 6, 2), normal(10, 2, 2, 1)
