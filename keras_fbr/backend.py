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


def in_xla(x: Tensor) -> bool:
    """Whether `x` is part of a program that XLA will compile whole."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return tf.__internal__.get_enclosing_xla_context() is not None
    if keras.backend.backend() == "jax":
        import jax

        return isinstance(x, jax.core.Tracer)
    return False


def on_cpu() -> bool:
    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend() == "cpu"
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def fuse(function: TensorFunction, x: Tensor) -> Tensor:
    """Run the slices, pads and sums of `function` as one pass over memory, and a pass of its own.

    XLA does such passes well, but is several times slower if it merges one with the reshape before
    a product, and its products are slower than TensorFlow's.
    """
    if keras.backend.backend() == "jax":
        import jax

        return jax.lax.optimization_barrier(function(jax.lax.optimization_barrier(x)))
    if keras.backend.backend() != "tensorflow":
        return function(x)
    import tensorflow as tf

    if tf.executing_eagerly():
        return function(x)
    if in_xla(x):
        from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

        barrier = tf.custom_gradient(lambda x: (optimization_barrier(x)[0], tf.identity))
        return barrier(function(barrier(x)))
    # Only a hint: converters, and TensorFlow without XLA, run the same graph op by op.
    with tf.xla.experimental.jit_scope():
        return function(x)


def linear(function: TensorFunction, adjoint: TensorFunction, x: Tensor) -> Tensor:
    """Return `function(x)` for a linear function, with `adjoint` as its backward pass."""
    if keras.backend.backend() == "jax":
        return function(x)  # JAX transposes linear code itself, and so keeps forward mode.

    def forward(x: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        y = function(x)
        shape = y.shape

        def backward(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
            if upstream is not None:  # PyTorch passes the gradient by name.
                return adjoint(upstream)
            import tensorflow as tf

            # TensorFlow's may be sparse, or of unknown shape.
            return adjoint(tf.ensure_shape(tf.convert_to_tensor(arguments[0]), shape))

        return y, backward

    return ops.custom_gradient(forward)(x)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product in full precision, which is not JAX's default on accelerators."""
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


def pack(pairs: Tensor, copy: bool) -> Tensor:
    """Read a last axis of two numbers as real and imaginary parts. XLA can only do so by `copy`."""
    if copy or keras.backend.backend() != "tensorflow":
        return fuse(lambda pairs: to_complex(pairs[..., 0], pairs[..., 1]), pairs)
    return _bitcast(pairs, "complex128" if pairs.dtype == "float64" else "complex64")


def unpack(z: Tensor, copy: bool) -> Tensor:
    if copy or keras.backend.backend() != "tensorflow":
        return fuse(lambda z: ops.stack([ops.real(z), ops.imag(z)], -1), z)
    return _bitcast(z, z.dtype.real_dtype)


def _bitcast(x: Tensor, dtype: Any) -> Tensor:
    import tensorflow as tf

    if tf.executing_eagerly():
        return tf.bitcast(x, dtype)
    with tf.xla.experimental.jit_scope(compile_ops=False):
        return tf.bitcast(x, dtype)


def fft(z: Tensor, inverse: bool = False) -> Tensor:
    """Transform all axes but the first. `keras.ops` has no 3-D or complex form."""
    rank, prefix = len(z.shape) - 1, "i" if inverse else ""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return getattr(tf.signal, f"{prefix}fft{rank}d" if rank > 1 else f"{prefix}fft")(z)
    if keras.backend.backend() == "jax":
        from jax.numpy import fft as library
    else:
        from torch import fft as library

        if not len(z):
            return z  # MKL refuses an empty batch.
    return getattr(library, f"{prefix}fftn")(z, None, tuple(range(1, rank + 1)))
