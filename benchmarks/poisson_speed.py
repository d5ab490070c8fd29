"""Time the Green's function layers beside their rivals.

    python -m benchmarks.poisson_speed [PART ...]

With no argument it runs every part. Ours runs on Keras's backend, which `KERAS_BACKEND` sets. The
rivals run on each of TensorFlow, JAX and PyTorch that is installed, and on a GPU if there is one.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np

import keras_fbr
from benchmarks.frameworks import installed, own, to_numpy
from benchmarks.poisson_peers import rivals, scipy_solver
from benchmarks.timing import (
    in_new_process,
    label,
    linux_megabytes,
    median_times,
    print_header,
    print_row,
    run_parts,
)
from keras_fbr import GID, backend, poisson

# Each layer has its default settings, and so its mix.
CASES = [
    ("GID", (2, 8, 8, 4)),
    ("GID", (64, 7, 7, 128)),
    ("GID", (50, 14, 14, 64)),
    ("GID", (50, 28, 28, 32)),
    ("GID", (32, 32, 40, 24)),
    ("GID", (24, 45, 51, 32)),
    ("GID", (16, 64, 64, 32)),
    ("GID", (4, 128, 128, 32)),
    ("GID", (2, 211, 307, 12)),
    ("GID", (1, 512, 512, 8)),
    ("GID", (1, 720, 1280, 6)),
    ("GID", (2, 32, 32, 32, 24)),
    ("LI", (50, 28, 28, 32)),
    ("LI", (1, 480, 640, 3)),
    ("GI", (1, 480, 640, 8)),
    ("GIS", (1, 480, 640, 3)),
]
# Batches that keep a GPU busy.
LARGE_CASES = [
    ("GID", (256, 14, 14, 256)),
    ("GID", (256, 28, 28, 64)),
    ("GID", (64, 56, 56, 128)),
    ("GID", (32, 128, 128, 64)),
    ("GID", (8, 480, 640, 16)),
    ("GIS", (16, 480, 640, 3)),
]
SCIPY_SHAPES = [(1, 100, 100, 1), (8, 100, 100, 3), (1, 250, 333, 3), (1, 480, 640, 3)]
SCIPY_SHAPES += [(1, 767, 1021, 1), (1, 1000, 1000, 1), (1, 1000, 1000, 3)]
# Other sizes than those that the rule's costs were fitted to.
AUTO_CASES = [
    *[("padded", (max(1, 2**17 // n**2), n, n, 16)) for n in (9, 30, 48, 60, 76, 97, 131, 190)],
    *[("padded", (2, n, n, 8)) for n in (233, 349, 515)],
    *[("padded", (max(1, 2**18 // n**3), n, n, n, 12)) for n in (20, 43, 60)],
    *[("neumann", (max(1, 2**18 // n**2), n, n, 6)) for n in (70, 130, 200, 450)],
]


def noise(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, "float32")


def ours(layer: keras.Layer, array: np.ndarray, training: bool = True, **options: Any) -> Any:
    """The layer as `fit` and `predict` run it on a CPU: on TensorFlow, a graph without XLA."""
    call = partial(layer, training=training)
    return own().timed(call, array, training, **{"xla": False, **options})


def check_agreement(calls: dict[str, Callable]) -> None:
    expected, *others = [[to_numpy(part) for part in call()] for call in calls.values()]
    for results in others:
        # A gradient has been through the solve twice, which amplifies float32's rounding twice.
        for result, reference, tolerance in zip(results, expected, (1e-4, 1e-3), strict=False):
            assert np.abs(result - reference).max() <= tolerance * np.abs(reference).max()


def against_rivals(training: bool, cases: list[tuple[str, tuple[int, ...]]] = CASES) -> None:
    titles = [framework.title for framework in installed().values()]
    passes = "forward and backward" if training else "forward"
    print_header("layer", f"input, {passes}", *titles, "ours", "× fastest", f"× {own().title}")
    for name, shape in cases:
        array, layer = noise(shape), getattr(keras_fbr, name)()
        layer.build(shape)
        calls = rivals(name, array, training, layer.kernel.numpy())
        calls["ours"] = ours(layer, array, training)
        check_agreement(calls)
        times = median_times(calls, seconds=0.08)
        *peers, own_time = times.values()
        ratios = [f"{peer / own_time:.1f}" for peer in (min(peers), times[own().title])]
        print_row([name, label(shape), *times.values(), *ratios])


def against_scipy() -> None:
    boundaries = ("neumann", "dirichlet")
    print_header("input", *(t for b in boundaries for t in (f"{b}: SciPy", "ours", "× SciPy")))
    for shape in SCIPY_SHAPES:
        array, cells = noise(shape), []
        for boundary in boundaries:
            rival, solve = scipy_solver(boundary, shape[1:-1]), poisson.solve
            calls = {
                "SciPy": lambda rival=rival, array=array: [rival(array)],
                "ours": own().timed(partial(solve, boundary=boundary), array, False, xla=False),
            }
            check_agreement(calls)
            theirs, own_time = median_times(calls).values()
            cells += [theirs, own_time, f"{theirs / own_time:.1f}"]
        print_row([label(shape), *cells])


def auto() -> None:
    print_header("boundary", "input to GID", "fft", "matrix", "auto", "auto ÷ the better")
    for boundary, shape in AUTO_CASES:
        layers = {m: GID(mix=None, boundary=boundary, method=m) for m in ("fft", "matrix", "auto")}
        calls = {method: ours(layer, noise(shape)) for method, layer in layers.items()}
        check_agreement(calls)
        *methods, chosen = median_times(calls, seconds=0.06).values()
        print_row([boundary, label(shape), *methods, chosen, f"{chosen / min(methods):.2f}"])


def interfaces() -> None:
    """PyTorch has only eager calls, which the other parts time."""
    for_tensorflow = ["size unknown", "`jit_compile=True`"] if backend.TENSORFLOW else []
    print_header("input to `GID(mix=None)`", "traced", *for_tensorflow, "eager", "eager ÷ traced")
    for shape in [(50, 14, 14, 64), (16, 64, 64, 32), (1, 512, 512, 8)]:
        # An eager tape would also compute the gradient of a mix's weights, which a graph prunes.
        layer, array = GID(mix=None), noise(shape)
        calls = {"traced": ours(layer, array)}
        if for_tensorflow:
            calls["unknown"] = ours(layer, array, shape=(None, None, None, shape[-1]))
            calls["xla"] = ours(layer, array, xla=True)
        calls["eager"] = ours(layer, array, eager=True)
        check_agreement(calls)
        times = median_times(calls)
        print_row([label(shape), *times.values(), f"{times['eager'] / times['traced']:.1f}"])


def fit() -> None:
    images, labels = noise((50, 28, 28, 1)), np.arange(50) % 10
    variants = {
        "no GID": False,
        "the 1×1 mix alone": lambda: keras.layers.Dense(next(widths), use_bias=False),
        "GID()": True,
        'GID(mix="scale")': lambda: GID(mix="scale"),
    }
    widths, calls = iter((64, 128)), {}
    for name, gid in variants.items():
        model = keras_fbr.models.inception(gid=gid)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(1e-4), loss)
        # This is the function that `fit` calls for each batch.
        calls[name] = partial(model.train_on_batch, images, labels)
    times = median_times(calls, rounds=30)
    print_header("`inception` with", "`fit` step", "÷ no GID")
    for name, milliseconds in times.items():
        print_row([name, milliseconds, f"{milliseconds / times['no GID']:.2f}"])


def measure_memory(shape: tuple[int, ...]) -> tuple[float, float, float]:
    array = noise(shape)
    ours(GID(), noise((1, 300, 300, 2)))()
    before = linux_megabytes("VmRSS")
    start = time.perf_counter()
    layer = GID()
    layer.build(shape)
    call = ours(layer, array)
    call()
    first = 1000 * (time.perf_counter() - start)
    later = median_times({"step": call}, rounds=2)["step"]
    return first, later, linux_megabytes("VmHWM") - before


def memory() -> None:
    print_header(
        "input to `GID()`", "input, MB", "build and first step", "later steps", "peak growth, MB"
    )
    for shape in [(1, 1024, 1024, 4), (1, 4096, 4096, 4), (1, 256, 256, 256, 3)]:
        figures = in_new_process(measure_memory, shape)
        print_row([label(shape), float(np.prod(shape)) * 4 / 1e6, *figures])


PARTS = {
    "training": partial(against_rivals, True),
    "inference": partial(against_rivals, False),
    "large": partial(against_rivals, True, LARGE_CASES),
    "scipy": against_scipy,
    "auto": auto,
    "interfaces": interfaces,
    "fit": fit,
    "memory": memory,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
