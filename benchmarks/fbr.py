"""The speed and memory of FBR on TensorFlow. Run as `python -m benchmarks.fbr`."""

import argparse
import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import keras
import numpy as np
import tensorflow as tf

from benchmarks.timing import label, linux_megabytes, median_times, print_header, print_row
from keras_fbr import FBR
from keras_fbr.models import baseline_cnn, resnet50

# A kernel's shape, and the number of random filters or None for the default bank.
PENALTY_CASES = [
    ((7, 7, 3, 32), None),
    ((5, 5, 64, 64), None),
    ((7, 7, 64, 96), None),
    ((5, 5, 128, 128), None),
    ((3, 3, 250, 250), None),
    ((3, 3, 512, 512), 256),
]
MEMORY_CASES = [
    ((3, 3, 512, 512), 4096),
    ((11, 11, 256, 256), 4096),
    ((3, 3, 2048, 2048), 256),
    ((3, 3, 2048, 2048), 4096),
]
# The factory, the side of an image and the batch size.
STEP_CASES = {"baseline_cnn": (baseline_cnn, 32, 128), "resnet50": (resnet50, 224, 32)}


def broadcast(kernel: tf.Tensor, filters: np.ndarray) -> tf.Tensor:
    slices = tf.transpose(tf.reshape(kernel, (filters.shape[1], -1)))
    distances = tf.reduce_sum(tf.square(slices[:, None] - filters), axis=2)
    return tf.reduce_sum(tf.reduce_min(distances, axis=1))


def product_and_min(kernel: tf.Tensor, filters: np.ndarray) -> tf.Tensor:
    slices = tf.reshape(kernel, (filters.shape[1], -1))
    scores = tf.matmul(slices, -2 * filters.T, transpose_a=True) + np.square(filters).sum(axis=1)
    return tf.reduce_sum(tf.reduce_min(scores, axis=1)) + tf.reduce_sum(tf.square(slices))


def product_and_argmin(kernel: tf.Tensor, filters: np.ndarray) -> tf.Tensor:
    slices = tf.transpose(tf.reshape(kernel, (filters.shape[1], -1)))
    scores = tf.stop_gradient(slices) @ (-2 * filters.T) + np.square(filters).sum(axis=1)
    return tf.reduce_sum(tf.square(slices - tf.gather(filters, tf.argmin(scores, axis=1))))


PEERS = {"broadcast": broadcast, "min": product_and_min, "argmin": product_and_argmin}


def make_case(shape: tuple[int, ...], count: int | None, **options: float | str) -> tuple:
    generator = np.random.default_rng(0)
    kernel = tf.Variable(generator.standard_normal(shape, "float32") / 20)
    bank = "gabor+lm" if count is None else generator.normal(size=(count, *shape[:-2])) / 20
    return kernel, FBR(1.0, bank=bank, **options)


def value_and_gradient(penalty: Callable, kernel: tf.Variable, xla: bool = False) -> Callable:
    """Return a call that runs as a part of a training step does: traced, and by default no XLA."""

    def step() -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            value = penalty(kernel)
        return value, tape.gradient(value, kernel)

    return tf.function(step, jit_compile=xla, autograph=False).get_concrete_function()


def assert_agree(ours: Callable, peer: Callable) -> None:
    (value, gradient), (peer_value, peer_gradient) = ours(), peer()
    np.testing.assert_allclose(peer_value, value, rtol=1e-3)
    # Rounding may settle a near tie either way.
    assert np.isclose(peer_gradient, gradient, atol=1e-5).mean() > 0.999


def time_penalty() -> None:
    peers = [name + suffix for name in PEERS for suffix in ("", ", XLA")]
    print_header("kernel", "filters", "FBR, ms", "scaled, ms", *peers)
    for shape, count in PENALTY_CASES:
        kernel, fbr = make_case(shape, count)
        filters = fbr.filters(shape).reshape(-1, np.prod(shape[:-2])).astype("float32")
        rivals = {"FBR": value_and_gradient(fbr, kernel)}
        for name in peers:
            penalty = functools.partial(PEERS[name.removesuffix(", XLA")], filters=filters)
            rivals[name] = value_and_gradient(penalty, kernel, xla=name.endswith("XLA"))
            assert_agree(rivals["FBR"], rivals[name])
        rivals["scaled"] = value_and_gradient(make_case(shape, count, match="scaled")[1], kernel)
        times = median_times(rivals, rounds=6, seconds=0.05)
        ratios = [f"{times[name] / times['FBR']:.1f}×" for name in peers]
        print_row([label(shape), len(filters), times["FBR"], times["scaled"], *ratios])


def time_step(name: str, rounds: int) -> None:
    factory, side, batch_size = STEP_CASES[name]
    generator = np.random.default_rng(0)
    images = generator.random((batch_size, side, side, 3), "float32")
    labels = generator.integers(10, size=batch_size)
    rivals = {}
    for arm, regularizer in {"L2": keras.regularizers.L2(1e-4), "FBR": FBR(1e-4, 1e-2)}.items():
        model = factory(images.shape[1:], 10, regularizer)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        # This is the function that `fit` calls for each batch.
        rivals[arm] = functools.partial(model.train_on_batch, images, labels)
    times = median_times(rivals, rounds)
    print_header("model", "batch", "L2, ms", "FBR with orthogonality, ms", "longer by")
    print_row([name, batch_size, *times.values(), f"{times['FBR'] / times['L2'] - 1:.1%}"])


def extra_megabytes(shape: tuple[int, ...], count: int) -> float:
    """How far one value and gradient raise the peak resident memory of a fresh process."""
    # Load the compiler and the thread pools first.
    small_kernel, small_fbr = make_case((3, 3, 2, 2), 2, orthogonality=1.0)
    value_and_gradient(small_fbr, small_kernel)()
    kernel, fbr = make_case(shape, count, orthogonality=1.0)
    before = linux_megabytes("VmRSS")
    value_and_gradient(fbr, kernel)()
    return linux_megabytes("VmHWM") - before


def measure_memory() -> None:
    print_header("kernel", "filters", "kernel, MB", "extra with both terms, MB")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for shape, count in MEMORY_CASES:
            extra = pool.submit(extra_megabytes, shape, count).result()
            print_row([label(shape), count, float(4 * np.prod(shape) / 1e6), extra])


if __name__ == "__main__":
    parts = {
        "penalty": time_penalty,
        "baseline_cnn": lambda: time_step("baseline_cnn", rounds=40),
        "resnet50": lambda: time_step("resnet50", rounds=8),
        "memory": measure_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    for part in parser.parse_args().only:
        parts[part]()
