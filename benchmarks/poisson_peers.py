"""Rival implementations of the Green's function layers, with the paper's boundary.

Each takes and returns channels-last arrays, holds its spectrum as a constant, and is
differentiated by its own framework, with a hand-written adjoint where that does better.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch

PAD = 4


class Framework(NamedTuple):
    """The operations that a rival needs. `convolve` applies a spectrum to the last axes."""

    constant: Callable[..., Any]
    transpose: Callable[..., Any]
    pad: Callable[..., Any]
    concatenate: Callable[..., Any]
    convolve: Callable[..., Any]


def green_spectrum(size: tuple[int, ...]) -> np.ndarray:
    """Algorithm A."""
    centre = (1,) * len(size)
    dirac, laplace = np.zeros(size), np.zeros(size)
    dirac[centre], laplace[centre] = 1, -2 * len(size)
    for axis in range(len(size)):
        for side in (0, 2):
            laplace[(*centre[:axis], side, *centre[axis + 1 :])] = 1
    with np.errstate(divide="ignore", invalid="ignore"):
        green = np.fft.fftn(dirac) / np.fft.fftn(laplace)
    green.flat[0] = 0
    return green


def literal(layer: str, size: tuple[int, ...]) -> Callable[[tf.Tensor], tf.Tensor]:
    """The paper's steps one by one, on `tf.signal.fft2d` (`fft3d` for volumes)."""
    rank = len(size)
    green = tf.constant(green_spectrum(tuple(n + 2 * PAD for n in size)), tf.complex64)
    fft, ifft = (getattr(tf.signal, f"{name}{rank}d") for name in ("fft", "ifft"))
    axes = range(-1, -rank - 1, -1)

    def apply(x: tf.Tensor) -> tf.Tensor:
        x = tf.transpose(x, [0, rank + 1, *range(1, rank + 1)])
        x = tf.pad(x, [(0, 0)] * 2 + [(PAD, PAD)] * rank)
        if layer != "LI":
            blocks = tf.split(x, rank + (layer == "GIS"), 1)
            x = tf.add_n([e - tf.roll(e, 1, a) for e, a in zip(blocks[-rank:], axes, strict=True)])
        x = tf.math.real(ifft(fft(tf.cast(x, tf.complex64)) * green))
        x = x - x[(..., *[slice(1)] * rank)]
        if layer == "GID":
            x = tf.concat([tf.roll(x, -1, axis) - x for axis in axes], 1)
        if layer == "GIS":
            x = x + blocks[0]
        return tf.transpose(x[(..., *[slice(PAD, -PAD)] * rank)], [0, *range(2, rank + 2), 1])

    return apply


def real_fft(layer: str, size: tuple[int, ...], framework: Framework) -> Callable[[Any], Any]:
    """One real transform each way. Only the solve's own channels are transposed and transformed."""
    rank, period = len(size), tuple(n + 2 * PAD for n in size)
    half = green_spectrum(period).real[..., : period[-1] // 2 + 1]
    green = framework.constant(np.ascontiguousarray(half, "float32"))
    axes = list(reversed(range(rank)))

    def pad(x: Any, shifted: int | None = None) -> Any:
        widths = [(PAD + (a == shifted), PAD - (a == shifted)) for a in range(rank)]
        return framework.pad(x, [(0, 0), *widths, (0, 0)])

    def crop(x: Any, shifted: int | None = None) -> Any:
        window = [slice(PAD + (a == shifted), -PAD + (a == shifted)) for a in range(rank)]
        return x[(slice(None), *window)]

    def apply(x: Any) -> Any:
        count = x.shape[-1] // {"LI": 1, "GIS": rank + 1}.get(layer, rank)
        blocks = [x[..., start : start + count] for start in range(0, x.shape[-1], count)]
        if layer == "LI":
            x = pad(x)
        else:
            field = blocks[-rank:]
            x = pad(sum(field[1:], field[0]))
            for block, axis in zip(field, axes, strict=True):
                x = x - pad(block, axis)
        x = framework.transpose(x, [0, rank + 1, *range(1, rank + 1)])
        x = framework.convolve(x, green, period)
        x = framework.transpose(x, [0, *range(2, rank + 2), 1])
        inner = crop(x)
        if layer == "GID":
            return framework.concatenate([crop(x, axis) - inner for axis in axes], -1)
        x = inner - x[(slice(None), *[slice(1)] * rank)]
        return x + blocks[0] if layer == "GIS" else x

    return apply


def _tensorflow_convolve(x: Any, green: Any, period: tuple[int, ...]) -> Any:
    if len(period) == 2:
        return tf.signal.irfft2d(tf.signal.rfft2d(x) * tf.cast(green, tf.complex64), period)

    # TensorFlow has no gradient for rfft3d. The convolution is its own adjoint.
    def convolve(x: Any) -> Any:
        return tf.signal.irfft3d(tf.signal.rfft3d(x) * tf.cast(green, tf.complex64), period)

    return tf.custom_gradient(lambda x: (convolve(x), convolve))(x)


def _numpy_style_convolve(fft: Any, x: Any, green: Any, period: tuple[int, ...]) -> Any:
    axes = tuple(range(-len(period), 0))
    return fft.irfftn(fft.rfftn(x, period, axes) * green, period, axes)


class _TorchConvolve(torch.autograd.Function):
    """Its own adjoint. PyTorch's gradient of a real transform is a full complex one."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, green: torch.Tensor, period: tuple) -> torch.Tensor:
        context.spectrum = green, period
        return _numpy_style_convolve(torch.fft, x, green, period)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple:
        return _numpy_style_convolve(torch.fft, upstream, *context.spectrum), None, None


def _torch_pad(x: torch.Tensor, widths: list[tuple[int, int]]) -> torch.Tensor:
    return torch.nn.functional.pad(x, [width for pair in reversed(widths) for width in pair])


TENSORFLOW = Framework(tf.constant, tf.transpose, tf.pad, tf.concat, _tensorflow_convolve)
JAX = Framework(
    jnp.asarray, jnp.transpose, jnp.pad, jnp.concatenate, partial(_numpy_style_convolve, jnp.fft)
)
TORCH = Framework(torch.tensor, torch.permute, _torch_pad, torch.cat, _TorchConvolve.apply)


# Each runner returns a call that waits for its results: the output and, if asked, the gradient of
# the loss ‖output‖²/2.


def run_tensorflow(
    function: Any, array: np.ndarray, backward: bool, xla: bool, shape: tuple | None = None
) -> Any:
    def step(x: tf.Tensor) -> tuple[tf.Tensor, ...]:
        if not backward:
            return (function(x),)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x, output_gradients=y)

    x, signature = tf.constant(array), [tf.TensorSpec(shape or array.shape)]
    traced = tf.function(step, signature, jit_compile=xla, autograph=False)
    return lambda: traced(x)


def run_jax(function: Any, array: np.ndarray, backward: bool) -> Any:
    def step(x: Any) -> Any:
        y, pull_back = jax.vjp(function, x)
        return (y, *pull_back(y)) if backward else (y,)

    x, traced = jnp.asarray(array), jax.jit(step)
    return lambda: jax.block_until_ready(traced(x))


def run_torch(function: Any, array: np.ndarray, backward: bool) -> Any:
    x = torch.tensor(array, requires_grad=backward)

    def step() -> tuple[torch.Tensor, ...]:
        y = function(x)
        return (y.detach(), *torch.autograd.grad(y, x, y)) if backward else (y,)

    return step


def rivals(
    layer: str, array: np.ndarray, backward: bool, mix: np.ndarray | None
) -> dict[str, Callable[[], Any]]:
    size = array.shape[1:-1]

    def mixed(function: Any, framework: Framework) -> Any:
        if mix is None:
            return function
        kernel, shape = framework.constant(mix), array.shape
        reshape = tf.reshape if framework is TENSORFLOW else lambda x, shape: x.reshape(shape)
        return lambda x: function(reshape(reshape(x, (-1, shape[-1])) @ kernel, shape))

    def peer(framework: Framework) -> Any:
        return mixed(real_fft(layer, size, framework), framework)

    return {
        "literal": run_tensorflow(mixed(literal(layer, size), TENSORFLOW), array, backward, False),
        "TF-XLA": run_tensorflow(peer(TENSORFLOW), array, backward, xla=True),
        "JAX": run_jax(peer(JAX), array, backward),
        "PyTorch": run_torch(peer(TORCH), array, backward),
    }
