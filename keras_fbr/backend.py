"""The little that differs between TensorFlow, JAX and PyTorch."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

TENSORFLOW, JAX, TORCH = (keras.backend.backend() == n for n in ("tensorflow", "jax", "torch"))
if TENSORFLOW:
    import tensorflow as tf
if JAX:
    import jax
if TORCH:
    import torch

Tensor = Any
TensorFunction = Callable[[Tensor], Tensor]


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` compiled with XLA, where the backend has it."""
    if TENSORFLOW:
        return tf.function(function, jit_compile=True, autograph=False)
    return jax.jit(function) if JAX else function


def traced(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` as one graph, also when it is called eagerly."""
    if TENSORFLOW:
        return tf.function(function, autograph=False)
    return jax.jit(function) if JAX else uncompiled(function)


def uncompiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Keep `torch.compile`, which would trace NumPy code too, out of `function`."""
    return torch.compiler.disable(function) if TORCH else function


def forget_traces() -> None:
    if JAX:  # A new `jit` of the same method would find the old trace while anything holds it.
        jax.clear_caches()


def traced_apart() -> contextlib.AbstractContextManager:
    """Return a context whose JAX traces are never used outside it, nor the others within it."""
    return _jax_context()(True) if JAX else contextlib.nullcontext()


@functools.cache
def _jax_context() -> Callable[[bool], contextlib.AbstractContextManager]:
    return jax.make_user_context(False)


def in_tensorflow_graph() -> bool:
    return TENSORFLOW and not tf.executing_eagerly()


def in_xla(x: Tensor) -> bool:
    """Whether `x` is part of a program that XLA will compile whole."""
    if TENSORFLOW:
        return tf.__internal__.get_enclosing_xla_context() is not None
    return JAX and isinstance(x, jax.core.Tracer)


def xla_targets_cpu() -> bool:
    if TENSORFLOW:
        return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    return JAX and jax.default_backend() == "cpu"


def fuse(function: TensorFunction, x: Tensor) -> Tensor:
    """Run the slices, pads and sums of `function` as one pass over memory, and a pass of its own.

    XLA does such passes well, but is several times slower if it merges one with the reshape before
    a product, and its products are slower than TensorFlow's.
    """
    if in_xla(x):
        return barrier(function(barrier(x)))
    if not in_tensorflow_graph():
        return function(x)
    # Only a hint: converters, and TensorFlow without XLA, run the same graph op by op.
    with tf.xla.experimental.jit_scope():
        return function(x)


def barrier(x: Tensor) -> Tensor:
    """Return `x`, past which XLA can neither fuse nor see a constant."""
    if not in_xla(x):
        return x
    if JAX:
        return jax.lax.optimization_barrier(x)
    from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

    return tf.custom_gradient(lambda x: (optimization_barrier(x)[0], tf.identity))(x)


def with_gradient(function: TensorFunction, backward: TensorFunction, x: Tensor) -> Tensor:
    """Return `function(x)`, where `backward` turns the output's gradient into that of `x`."""
    if JAX:
        return function(x)  # JAX's own backward pass is good, and keeps forward mode.

    def forward(x: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
        y = function(x)
        shape = y.shape
        if TORCH:
            return y, lambda _, upstream: backward(upstream)
        # TensorFlow's gradient may be sparse, or of unknown shape.
        return y, lambda upstream: backward(tf.ensure_shape(tf.convert_to_tensor(upstream), shape))

    return ops.custom_gradient(forward)(x)


def with_gradients(
    function: Callable[..., Tensor],
    backward: Callable[..., list[Tensor]],
    inputs: list[Tensor],
) -> Tensor:
    """Return `function(*inputs)`, whose gradients are `backward(inputs, output, upstream)`.

    Unlike in `keras.ops.custom_gradient`, higher derivatives pass through that output too.
    """
    if JAX:
        custom = jax.custom_vjp(function)

        def forward(*inputs: Tensor) -> tuple[Tensor, tuple]:
            y = custom(*inputs)
            return y, (inputs, y)

        custom.defvjp(forward, lambda saved, upstream: tuple(backward(*saved, upstream)))
        return custom(*inputs)
    if TORCH:

        class Custom(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, *inputs: Tensor) -> Tensor:
                y = function(*inputs)
                context.save_for_backward(*inputs, y)
                return y

            @staticmethod
            def backward(context: Any, upstream: Tensor) -> tuple[Tensor, ...]:
                *inputs, y = context.saved_tensors
                return tuple(backward(inputs, y, upstream))

        return Custom.apply(*inputs)

    def gradients(upstream: Tensor) -> list[Tensor]:
        return backward(inputs, y, tf.ensure_shape(tf.convert_to_tensor(upstream), y.shape))

    y = tf.custom_gradient(lambda *inputs: (function(*inputs), gradients))(*inputs)
    return y


def while_loop(
    condition: Callable[..., Tensor], step: Callable[..., tuple], state: tuple[Tensor, ...]
) -> tuple[Tensor, ...]:
    """`keras.ops.while_loop`, which on PyTorch would round float64."""
    if not TORCH:
        return ops.while_loop(condition, step, state)
    while condition(*state):
        state = step(*state)
    return state


def require(holds: Tensor, message: str) -> None:
    """Raise an error unless `holds`. Code compiled with XLA cannot, so there this does nothing."""
    if in_xla(holds):
        return
    if in_tensorflow_graph():
        tf.debugging.Assert(holds, [message])
    elif not holds:
        raise ValueError(message)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product in the precision of its factors, which JAX and PyTorch may otherwise lower."""
    if JAX:
        return jax.numpy.matmul(a, b, precision="highest")
    if TORCH and torch.amp.is_autocast_available(a.device.type):
        with torch.autocast(a.device.type, enabled=False):
            return a @ b
    return a @ b


def rounds_to_tf32() -> bool:
    """Whether TensorFlow may keep only 11 bits of each factor, as on recent NVIDIA GPUs."""
    is_allowed = TENSORFLOW and tf.config.experimental.tensor_float_32_execution_enabled()
    return is_allowed and bool(tf.config.get_visible_devices("GPU"))


def to_complex(real: Tensor, imag: Tensor) -> Tensor:
    return (tf if TENSORFLOW else jax.lax if JAX else torch).complex(real, imag)


def cast_memory(x: Tensor) -> Tensor:
    """In a TensorFlow graph, read pairs as complex numbers or the reverse, with no copy."""
    complex_dtype = tf.complex128 if x.dtype == tf.float64 else tf.complex64
    with tf.xla.experimental.jit_scope(compile_ops=False):  # XLA cannot.
        return tf.bitcast(x, x.dtype.real_dtype if x.dtype.is_complex else complex_dtype)


def fft(z: Tensor, inverse: bool = False) -> Tensor:
    """Transform all axes but the first. `keras.ops` has no 3-D or complex form."""
    rank, name = len(z.shape) - 1, "ifft" if inverse else "fft"
    if TENSORFLOW:
        return getattr(tf.signal, f"{name}{rank}d" if rank > 1 else name)(z)
    if TORCH and not len(z):
        return z  # MKL refuses an empty batch.
    library = jax.numpy.fft if JAX else torch.fft
    return getattr(library, f"{name}n")(z, None, tuple(range(1, rank + 1)))
