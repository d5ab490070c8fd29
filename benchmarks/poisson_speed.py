"""Time the Green's function layers beside their rivals.

    python -m benchmarks.poisson_speed [training] [inference] [auto] [interfaces] [fit] [memory]

With no argument it runs every part. It needs JAX and PyTorch beside TensorFlow.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import keras_fbr
from benchmarks.poisson_peers import rivals, run_tensorflow
from benchmarks.timing import label, linux_megabytes, median_times, print_header, print_row
from keras_fbr import GID
from keras_fbr.poisson.axes import make_axis
from keras_fbr.poisson.choice import takes_matrix

METHODS = ("fft", "matrix")
SHAPES = [
    (50, 7, 7, 128),
    (50, 14, 14, 64),
    (50, 28, 28, 32),
    (32, 31, 47, 24),
    (16, 64, 64, 32),
    (4, 128, 128, 32),
    (2, 211, 307, 12),
    (1, 512, 512, 8),
    (1, 1024, 1024, 4),
    (1, 1024, 1024, 2),
    (8, 16, 16, 16, 24),
    (2, 32, 32, 32, 24),
    (1, 64, 64, 64, 12),
]
OTHER_LAYERS = {
    "GID with its mix": [(50, 28, 28, 32), (16, 64, 64, 32), (1, 512, 512, 8), (2, 32, 32, 32, 24)],
    "LI": [(50, 28, 28, 32), (16, 64, 64, 16), (1, 512, 512, 3), (2, 32, 32, 32, 8)],
    "GI": [(50, 28, 28, 32), (16, 64, 64, 32), (1, 512, 512, 6), (2, 32, 32, 32, 24)],
    "GIS": [(50, 28, 28, 48), (16, 64, 64, 48), (1, 512, 512, 9), (2, 32, 32, 32, 32)],
}
# Other sizes than those that the rule's costs were fitted to.
AUTO_CASES = [
    *[
        ("padded", (max(1, 2**17 // n**2), n, n, 16))
        for n in (9, 30, 48, 60, 76, 97, 131, 150, 190)
    ],
    *[("padded", (2, n, n, 8)) for n in (233, 349, 515)],
    ("padded", (3, 45, 500, 16)),
    *[("padded", (max(1, 2**18 // n**3), n, n, n, 12)) for n in (20, 43, 60, 100)],
    *[("neumann", (1, n, n, 6)) for n in (200, 450, 700, 1300)],
]


def noise(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, "float32")


def ours(layer: keras.Layer, array: np.ndarray, training: bool = True, **options: Any) -> Any:
    """The layer in a graph without `jit_compile`, which is how `fit` and `predict` run it."""
    call = partial(layer, training=training)
    return run_tensorflow(call, array, training, **{"xla": False, **options})


def check_agreement(calls: dict) -> None:
    expected, *others = [[np.asarray(part) for part in call()] for call in calls.values()]
    for results in others:
        # A gradient has been through the solve twice, which amplifies float32's rounding twice.
        for result, reference, tolerance in zip(results, expected, (1e-4, 1e-3), strict=False):
            assert np.abs(result - reference).max() <= tolerance * np.abs(reference).max()


def against_rivals(training: bool) -> None:
    titles = ["literal", "TF-XLA", "JAX", "PyTorch", "ours", "× fastest peer", "× literal"]
    print_header("layer", "input, " + ("forward and backward" if training else "forward"), *titles)
    for name, shapes in {"GID": SHAPES, **OTHER_LAYERS}.items():
        for shape in shapes:
            array, (kind, *mixed) = noise(shape), name.split()
            layer = getattr(keras_fbr, kind)(mix="full" if mixed else None)
            layer.build(shape)
            calls = rivals(kind, array, training, layer.kernel.numpy() if mixed else None)
            calls["ours"] = ours(layer, array, training)
            check_agreement(calls)
            literal, *peers, own = median_times(calls, seconds=0.06).values()
            ratios = [f"{min(peers) / own:.1f}", f"{literal / own:.1f}"]
            print_row([name, label(shape), literal, *peers, own, *ratios])


def auto() -> None:
    print_header("boundary", "input to GID", *METHODS, "auto takes", "÷ the better")
    for boundary, shape in AUTO_CASES:
        calls = {m: ours(GID(mix=None, boundary=boundary, method=m), noise(shape)) for m in METHODS}
        check_agreement(calls)
        times = median_times(calls, seconds=0.06)
        axes = [make_axis(n, boundary, padding=4) for n in shape[1:-1]]
        chosen = METHODS[takes_matrix(axes, shape[-1] // len(axes), portable=False)]
        ratio = times[chosen] / min(times.values())
        print_row([boundary, label(shape), *times.values(), chosen, f"{ratio:.2f}"])


def interfaces() -> None:
    print_header("input to GID", "graph", "size unknown", "`jit_compile=True`", "eager")
    for shape in [(50, 14, 14, 64), (16, 64, 64, 32), (1, 512, 512, 8)]:
        layer, array = GID(mix=None), noise(shape)
        calls = {
            "graph": ours(layer, array),
            "unknown": ours(layer, array, shape=(None, None, None, shape[-1])),
            "xla": ours(layer, array, xla=True),
            "eager": partial(eagerly, ours(layer, array)),
        }
        check_agreement(calls)
        print_row([label(shape), *median_times(calls).values()])


def eagerly(call: Any) -> Any:
    tf.config.run_functions_eagerly(True)
    result = call()
    tf.config.run_functions_eagerly(False)
    return result


def fit() -> None:
    steps = 50
    images, labels = noise((50 * steps, 28, 28, 1)), np.arange(50 * steps) % 10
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
        calls[name] = partial(model.fit, images, labels, batch_size=50, verbose=0)
    times = median_times(calls)
    print_header("`inception` with", "`fit` step", "÷ no GID")
    for name, milliseconds in times.items():
        print_row([name, milliseconds / steps, f"{milliseconds / times['no GID']:.2f}"])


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
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(measure_memory, shape).result()
        print_row([label(shape), float(np.prod(shape)) * 4 / 1e6, *figures])


PARTS = {
    "training": partial(against_rivals, True),
    "inference": partial(against_rivals, False),
    "auto": auto,
    "interfaces": interfaces,
    "fit": fit,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parts = [PARTS[name] for name in parser.parse_args().parts]
    print("Times are medians in milliseconds.")
    for part in parts:
        part()
