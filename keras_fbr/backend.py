"""The little that differs between TensorFlow, JAX and PyTorch."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast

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


def traced(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return `function` as one graph, also when it is called eagerly."""
    if TENSORFLOW:
        return tf.function(function, autograph=False)
    return jax.jit(function) if JAX else uncompiled(function)


def uncompiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Keep `torch.compile`, which would trace NumPy code too, out of `function`."""
    return torch.compiler.disable(function) if TORCH else function


def cache_constants[F: Callable](function: F) -> F:
    """On PyTorch, keep the constants that `function` makes. Elsewhere each graph needs its own."""
    return cast(F, functools.cache(function)) if TORCH else function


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


def is_eager(x: Tensor) -> bool:
    """Whether `x` holds values, and operations on it are not being recorded as a graph."""
    if TORCH:
        is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing()
        return type(x) in (torch.Tensor, torch.nn.Parameter) and not is_recorded
    return tf.executing_eagerly() if TENSORFLOW else not isinstance(x, jax.core.Tracer)


def in_xla(x: Tensor) -> bool:
    """Whether `x` is part of a program that XLA will compile whole."""
    if TENSORFLOW:
        return tf.__internal__.get_enclosing_xla_context() is not None
    return JAX and isinstance(x, jax.core.Tracer)


def on_cpu(x: Tensor) -> bool:
    """A graph does not know its device yet, and is taken to run on the best that there is."""
    if TORCH:
        return x.is_cpu
    if JAX:
        if is_eager(x):
            return all(device.platform == "cpu" for device in x.devices())
        return jax.default_backend() == "cpu"
    if "CPU" in x.device and not is_eager(x):
        return True
    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def fuse(function: TensorFunction, x: Tensor) -> Tensor:
    """Run the slices, pads and sums of `function` as one pass over memory, and a pass of its own.

    XLA does such passes well, but is several times slower if it merges one with the reshape before
    a product.
    """
    if in_xla(x):
        return barrier(function(barrier(x)))
    with xla_hint():
        return function(x)


def xla_hint() -> contextlib.AbstractContextManager:
    """Ask for one program. Converters, and TensorFlow without XLA, run its steps one by one."""
    return tf.xla.experimental.jit_scope() if in_tensorflow_graph() else contextlib.nullcontext()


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
    if TORCH:
        needs_gradient = x.requires_grad and torch.is_grad_enabled()
        return _WithGradient.apply(x, function, backward) if needs_gradient else function(x)

    def forward(x: Tensor) -> tuple[Tensor, TensorFunction]:
        y = function(x)
        shape = y.shape
        # TensorFlow's gradient may be sparse, or of unknown shape.
        return y, lambda upstream: backward(tf.ensure_shape(tf.convert_to_tensor(upstream), shape))

    return tf.custom_gradient(forward)(x)


if TORCH:

    class _WithGradient(torch.autograd.Function):
        """Unlike `keras.ops.custom_gradient`, it does not hold on to `x`."""

        @staticmethod
        def forward(context: Any, x: Tensor, *functions: TensorFunction) -> Tensor:
            function, context.pull_back = functions
            return function(x).detach()  # A view would refuse a later in-place operation.

        @staticmethod
        @uncompiled
        def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
            return context.pull_back(upstream), None, None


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


def rounds_to_tf32(on_cpu: bool) -> bool:
    """Whether a product may keep only 11 bits of each factor, as on recent NVIDIA GPUs."""
    if on_cpu or JAX:  # JAX lets each product ask for its precision.
        return False
    if TORCH:
        return torch.backends.cuda.matmul.fp32_precision == "tf32"
    return tf.config.experimental.tensor_float_32_execution_enabled()
