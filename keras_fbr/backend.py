"""The little that differs between TensorFlow, JAX and PyTorch."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

Tensor = Any
TensorFunction = Callable[[Tensor], Tensor]


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` compiled with XLA, where the backend has it."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.function(function, jit_compile=True, autograph=False)
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    return function


def fuse(function: TensorFunction, x: Tensor) -> Tensor:
    """Run the slices, pads and sums of `function` as one pass over memory, and a pass of its own.

    XLA does such passes well, but is several times slower if it merges one with the reshape before
    a product, and its products are slower than TensorFlow's. Not differentiable: see `linear`.
    """
    if keras.backend.backend() == "jax":
        import jax

        return jax.lax.optimization_barrier(function(jax.lax.optimization_barrier(x)))
    if keras.backend.backend() != "tensorflow":
        return function(x)
    import tensorflow as tf

    if tf.executing_eagerly():
        return function(x)
    if tf.__internal__.get_enclosing_xla_context() is not None:
        from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

        return optimization_barrier(function(optimization_barrier(x)[0]))[0]
    # Only a hint: converters, and TensorFlow without XLA, run the same graph op by op.
    with tf.xla.experimental.jit_scope():
        return function(x)


def linear(function: TensorFunction, adjoint: TensorFunction, x: Tensor) -> Tensor:
    """Return `function(x)` for a linear function, with `adjoint` as its backward pass."""
    if keras.backend.backend() == "jax":
        return function(x)  # JAX transposes linear code itself, and so keeps forward mode.

    def backward(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
        # PyTorch passes the inputs too, and the gradient by name.
        gradient = ops.convert_to_tensor(arguments[0] if upstream is None else upstream)
        return linear(adjoint, function, gradient)

    return ops.custom_gradient(lambda x: (function(x), backward))(x)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product that, unlike `keras.ops.matmul`, keeps float64 on every backend."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.numpy.matmul(a, b, precision="highest")
    return a @ b


def to_complex(real: Tensor, imag: Tensor) -> Tensor:
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.complex(real, imag)
    if keras.backend.backend() == "jax":
        import jax

        return jax.lax.complex(real, imag)
    import torch

    return torch.complex(real, imag)


def fft(z: Tensor, inverse: bool = False) -> Tensor:
    """Transform a batch of complex maps or volumes. `keras.ops` has no 3-D or complex form."""
    rank, prefix = len(z.shape) - 1, "i" if inverse else ""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return getattr(tf.signal, f"{prefix}fft{rank}d")(z)
    if keras.backend.backend() == "jax":
        from jax.numpy import fft as library
    else:
        from torch import fft as library  # type: ignore[no-redef]

        if not len(z):
            return z  # MKL refuses an empty batch.
    return getattr(library, f"{prefix}fftn")(z, None, tuple(range(1, rank + 1)))
