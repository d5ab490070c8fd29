"""TensorFlow, JAX and PyTorch under one set of names. A benchmark uses those that are installed."""

import functools
import importlib.util
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

# The frameworks share one GPU, so none may claim all its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


class Framework(ABC):
    """What a rival needs of a framework. `convolve` applies a spectrum to the last axes."""

    title: str
    constant: Callable[..., Any]
    reshape: Callable[..., Any]
    transpose: Callable[..., Any]
    pad: Callable[..., Any]
    concatenate: Callable[..., Any]
    matmul: Callable[..., Any]
    fft: Any

    def convolve(self, x: Any, green: Any, period: tuple[int, ...]) -> Any:
        axes = tuple(range(-len(period), 0))
        return self.fft.irfftn(self.fft.rfftn(x, period, axes) * green, period, axes)

    @abstractmethod
    def timed(self, function: Callable, array: np.ndarray, backward: bool, **options: Any) -> Any:
        """Return a call that waits for its results.

        These are the output and, with `backward`, the gradient of the loss ‖output‖²/2.
        """

    def _take_from(self, library: Any, constant: Callable[..., Any]) -> None:
        self.constant, self.reshape, self.matmul = constant, library.reshape, library.matmul
        self.concatenate = library.concat


class TensorFlow(Framework):
    title = "TF-XLA"

    def __init__(self) -> None:
        import tensorflow as tf

        self._take_from(tf, tf.constant)
        self.tf, self.transpose, self.pad = tf, tf.transpose, tf.pad

    def convolve(self, x: Any, green: Any, period: tuple[int, ...]) -> Any:
        tf, signal = self.tf, self.tf.signal
        if len(period) == 2:
            return signal.irfft2d(signal.rfft2d(x) * tf.cast(green, tf.complex64), period)

        # TensorFlow has no gradient for rfft3d. The convolution is its own adjoint.
        def convolve(x: Any) -> Any:
            return signal.irfft3d(signal.rfft3d(x) * tf.cast(green, tf.complex64), period)

        return tf.custom_gradient(lambda x: (convolve(x), convolve))(x)

    def timed(self, function: Callable, array: np.ndarray, backward: bool, **options: Any) -> Any:
        """The options are `eager`, `xla` and the `shape` that the graph is told."""
        tf = self.tf

        def step(x: Any) -> tuple:
            if not backward:
                return (function(x),)
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return y, tape.gradient(y, x, output_gradients=y)

        x, signature = tf.constant(array), [tf.TensorSpec(options.get("shape", array.shape))]
        if not options.get("eager"):
            compiles = options.get("xla", True)
            step = tf.function(step, signature, autograph=False, jit_compile=compiles)
            step = step.get_concrete_function()
        if tf.config.get_visible_devices("GPU"):
            return lambda: (step(x), tf.test.experimental.sync_devices())[0]
        return lambda: step(x)


class Jax(Framework):
    title = "JAX"

    def __init__(self) -> None:
        import jax
        import jax.numpy as jnp

        self._take_from(jnp, jnp.asarray)
        self.jax, self.transpose, self.pad, self.fft = jax, jnp.transpose, jnp.pad, jnp.fft
        self.matmul = functools.partial(jnp.matmul, precision="highest")

    def timed(self, function: Callable, array: np.ndarray, backward: bool, **options: Any) -> Any:
        def step(x: Any) -> tuple:
            if not backward:
                return (function(x),)
            y, pull_back = self.jax.vjp(function, x)
            return y, *pull_back(y)

        x, run = self.constant(array), step if options.get("eager") else self.jax.jit(step)
        return lambda: self.jax.block_until_ready(run(x))


class Torch(Framework):
    title = "PyTorch"

    def __init__(self) -> None:
        import torch

        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self._take_from(torch, functools.partial(torch.tensor, device=self.device))
        self.torch, self.transpose, self.fft = torch, torch.permute, torch.fft
        plain = super().convolve

        class Convolve(torch.autograd.Function):
            """Its own adjoint. PyTorch's gradient of a real transform is a full complex one."""

            @staticmethod
            def forward(context: Any, x: Any, *spectrum: Any) -> Any:
                context.spectrum = spectrum
                return plain(x, *spectrum)

            @staticmethod
            def backward(context: Any, upstream: Any) -> tuple:
                return plain(upstream, *context.spectrum), None, None

        self.convolve = Convolve.apply

    def pad(self, x: Any, widths: list[tuple[int, int]]) -> Any:
        return self.torch.nn.functional.pad(x, [n for pair in reversed(widths) for n in pair])

    def timed(self, function: Callable, array: np.ndarray, backward: bool, **options: Any) -> Any:
        torch, x = self.torch, self.constant(array, requires_grad=backward)

        def step() -> tuple:
            with torch.set_grad_enabled(backward):
                y = function(x)
            results = (y.detach(), *torch.autograd.grad(y, x, y)) if backward else (y,)
            if self.device == "cuda":
                torch.cuda.synchronize()
            return results

        return step


@functools.cache
def installed() -> dict[str, Framework]:
    kinds = {"tensorflow": TensorFlow, "jax": Jax, "torch": Torch}
    return {name: kind() for name, kind in kinds.items() if importlib.util.find_spec(name)}


def own() -> Framework:
    """The framework that Keras runs on."""
    return installed()[keras.backend.backend()]


def to_numpy(x: Any) -> np.ndarray:
    return np.asarray(x.cpu() if hasattr(x, "is_cuda") else x)
