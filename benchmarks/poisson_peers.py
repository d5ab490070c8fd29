"""Rival implementations of the Green's function layers, with the paper's boundary.

Each takes and returns channels-last arrays, holds its spectrum as a constant, and is
differentiated by its own framework, with a hand-written adjoint where that does better.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft

from benchmarks.frameworks import Framework, installed

PAD = 4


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


def literal(layer: str, size: tuple[int, ...]) -> Callable[[Any], Any]:
    """The paper's steps one by one, on `tf.signal.fft2d` (`fft3d` for volumes)."""
    import tensorflow as tf

    rank = len(size)
    green = tf.constant(green_spectrum(tuple(n + 2 * PAD for n in size)), tf.complex64)
    forward, inverse = (getattr(tf.signal, f"{name}{rank}d") for name in ("fft", "ifft"))
    axes = range(-1, -rank - 1, -1)

    def apply(x: Any) -> Any:
        x = tf.transpose(x, [0, rank + 1, *range(1, rank + 1)])
        x = tf.pad(x, [(0, 0)] * 2 + [(PAD, PAD)] * rank)
        if layer != "LI":
            blocks = tf.split(x, rank + (layer == "GIS"), 1)
            x = tf.add_n([e - tf.roll(e, 1, a) for e, a in zip(blocks[-rank:], axes, strict=True)])
        x = tf.math.real(inverse(forward(tf.cast(x, tf.complex64)) * green))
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
            return framework.concatenate([crop(x, axis) - inner for axis in axes], axis=-1)
        x = inner - x[(slice(None), *[slice(1)] * rank)]
        return x + blocks[0] if layer == "GIS" else x

    return apply


def rivals(
    layer: str, array: np.ndarray, backward: bool, mix: np.ndarray | None
) -> dict[str, Callable[[], Any]]:
    """Return a timed call of the real-FFT version for each framework that is installed."""

    def rival(framework: Framework) -> Callable[[Any], Any]:
        solve, reshape = real_fft(layer, array.shape[1:-1], framework), framework.reshape
        if mix is None:
            return solve
        kernel = framework.constant(mix)
        return lambda x: solve(
            reshape(framework.matmul(reshape(x, (-1, len(mix))), kernel), array.shape)
        )

    return {f.title: f.timed(rival(f), array, backward) for f in installed().values()}


def scipy_solver(boundary: str, size: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    """SciPy's cosine or sine transforms on two threads, with the spectrum made beforehand."""
    is_neumann = boundary == "neumann"
    angles = [np.arange(n) / n if is_neumann else np.arange(1, n + 1) / (n + 1) for n in size]
    laplacian = sum(np.ix_(*(2 * np.cos(np.pi * angle) - 2 for angle in angles)))
    green = (1 / np.where(laplacian < 0, laplacian, np.inf)).astype("float32")[..., None]
    forward, inverse = (fft.dctn, fft.idctn) if is_neumann else (fft.dstn, fft.idstn)
    settings = {"type": 2 if is_neumann else 1, "axes": range(1, len(size) + 1), "workers": 2}

    def solve(x: np.ndarray) -> np.ndarray:
        spectrum = forward(x, **settings)
        spectrum *= green
        return inverse(spectrum, overwrite_x=True, **settings)

    return solve
