"""Helpers that work on every Keras backend."""

import subprocess
import sys

import keras
import numpy as np


def gradient(function):
    """Return the gradient of a scalar function of one tensor, as a differentiable function."""

    def on_tensorflow(x):
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            value = function(x)
        return tape.gradient(value, x)

    def on_jax(x):
        import jax

        return jax.grad(function)(x)

    def on_torch(x):
        import torch

        x = x.requires_grad_()
        return torch.autograd.grad(function(x), x, create_graph=True)[0]

    backends = {"tensorflow": on_tensorflow, "jax": on_jax, "torch": on_torch}
    return backends[keras.backend.backend()]


def value_and_gradient(function, array):
    x = keras.ops.convert_to_tensor(array)
    return float(to_numpy(function(x))), to_numpy(gradient(function)(x))


def to_numpy(tensor):
    return keras.ops.convert_to_numpy(tensor)


def assert_close(actual, expected, tolerance=1e-4):
    """Assert equal shapes, and an error within `tolerance` of the largest expected value."""
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert actual.shape == expected.shape
    largest = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=False)


def run_python(*arguments, timeout=120, **options):
    """Run a new interpreter, assert that it succeeds and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout
