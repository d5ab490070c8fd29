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

# Nothing is kept for the first calls at a shape, which are all that images of many sizes make.
CALLS_BEFORE_REUSE = 2
MOST_KEPT = 64
# Once more has been made than can be kept, a shape waits for as many calls as a trace costs.
CALLS_THAT_PAY = 50


class _Entry:
    made = 0  # By all entries.

    def __init__(self) -> None:
        self.calls, self.value = 0, None

    def reused(self, make: Callable[[], Any]) -> Any:
        """Count a call, and return the kept result of `make`, or `None` if it is too early."""
        self.calls += 1
        wait = CALLS_BEFORE_REUSE + (CALLS_THAT_PAY if _Entry.made >= MOST_KEPT else 0)
        if self.value is None and self.calls > wait:
            self.value = make()
            _Entry.made += 1
        return self.value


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

        def run(*inputs: Tensor) -> Tensor:
            return function(*settings, inputs=inputs)

        graph = entry.reused(
            lambda: tf.function(run, autograph=False).get_concrete_function(*inputs)
        )
        return (run if graph is None else graph)(*inputs)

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
        fresh = functools.partial(make, *settings, like=like)
        return _entry(make, settings, kind).reused(fresh) or fresh()

    return call if TORCH else make
