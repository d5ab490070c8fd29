"""The little that differs between TensorFlow, JAX and PyTorch."""

from collections.abc import Callable
from typing import Any

import keras

Tensor = Any


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` compiled with XLA, where the backend has it."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.function(function, jit_compile=True, autograph=False)
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    return function
