"""Making eager calls fast: what is worked out for one shape of tensor serves the later calls."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

from keras_fbr import backend
from keras_fbr.backend import JAX, TENSORFLOW, TORCH, Tensor

if TENSORFLOW:
    import tensorflow as tf
if JAX:
    import jax
if TORCH:
    import torch

# Tracing takes as long as dozens of calls, and constants take memory. So nothing is kept for the
# first calls at a shape, which are all that a stream of images of many sizes makes.
CALLS_BEFORE_REUSE = 2
MOST_KEPT = 128


class _Entry:
    calls = 0
    value: Any = None

    def is_reused(self) -> bool:
        self.calls += 1
        return self.calls > CALLS_BEFORE_REUSE


@functools.lru_cache(MOST_KEPT)
def _entry(*key: Hashable) -> _Entry:
    return _Entry()


def compiled_on_reuse(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """On TensorFlow and JAX, run eager calls of `function(*settings, inputs=...)` as one graph."""
    if JAX:  # It would compile each operation anyway.
        jitted = jax.jit(
            lambda settings, inputs: function(*settings, inputs=inputs), static_argnums=0
        )
        return lambda *settings, inputs: jitted(settings, inputs)

    def call(*settings: Hashable, inputs: tuple[Tensor, ...]) -> Tensor:
        if not backend.is_eager(inputs[0]):
            return function(*settings, inputs=inputs)
        entry = _entry(function, settings, *((tuple(x.shape), x.dtype) for x in inputs))
        if not entry.is_reused():
            return function(*settings, inputs=inputs)
        if entry.value is None:
            graph = tf.function(lambda *inputs: function(*settings, inputs=inputs), autograph=False)
            entry.value = graph.get_concrete_function(*inputs)
        return entry.value(*inputs)

    return call if TENSORFLOW else function


def kept_on_reuse[T](make: Callable[..., T]) -> Callable[..., T]:
    """On PyTorch, keep the result of `make(*settings, like=x)` for other tensors like `x`.

    A graph of the other backends keeps its own constants, which no other graph may use.
    """

    def call(*settings: Hashable, like: Tensor) -> T:
        if not backend.is_eager(like):
            return make(*settings, like=like)
        # Constants that were made in inference mode cannot take part in a gradient.
        kind = like.shape, like.dtype, like.device, torch.is_inference_mode_enabled()
        entry = _entry(make, settings, kind)
        if not entry.is_reused():
            return make(*settings, like=like)
        if entry.value is None:
            entry.value = make(*settings, like=like)
        return entry.value

    return call if TORCH else make
