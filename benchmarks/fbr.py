"""The speed and memory of FBR, on the backend that `KERAS_BACKEND` names.

python -m benchmarks.fbr [PART ...]
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from benchmarks.frameworks import own, to_numpy
from benchmarks.timing import (
    in_new_process,
    label,
    linux_megabytes,
    median_times,
    print_header,
    print_row,
    run_parts,
)
from keras_fbr import FBR, backend, regularize
from keras_fbr.attach.defaults import default_penalty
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


def broadcast(kernel: Any, filters: Any) -> Any:
    slices = ops.transpose(ops.reshape(kernel, (filters.shape[1], -1)))
    return ops.sum(ops.min(ops.sum(ops.square(slices[:, None] - filters), axis=2), axis=1))


def scores(slices: Any, filters: Any) -> Any:
    product = own().matmul(slices, ops.transpose(-2 * filters))
    return product + ops.sum(ops.square(filters), axis=1)


def product_and_min(kernel: Any, filters: Any) -> Any:
    slices = ops.transpose(ops.reshape(kernel, (filters.shape[1], -1)))
    return ops.sum(ops.min(scores(slices, filters), axis=1)) + ops.sum(ops.square(slices))


def product_and_argmin(kernel: Any, filters: Any) -> Any:
    slices = ops.transpose(ops.reshape(kernel, (filters.shape[1], -1)))
    indices = ops.argmin(scores(ops.stop_gradient(slices), filters), axis=1)
    return ops.sum(ops.square(slices - ops.take(filters, indices, axis=0)))


PEERS = {"broadcast": broadcast, "min": product_and_min, "argmin": product_and_argmin}


def make_case(shape: tuple[int, ...], count: int | None, **options: Any) -> tuple[np.ndarray, FBR]:
    generator = np.random.default_rng(0)
    kernel = generator.standard_normal(shape, "float32") / 20
    bank = "gabor+lm" if count is None else generator.normal(size=(count, *shape[:-2])) / 20
    return kernel, FBR(1.0, bank=bank, **options)


def assert_agree(ours: Callable, peer: Callable) -> None:
    (value, slope), (peer_value, peer_slope) = (map(to_numpy, call()) for call in (ours, peer))
    np.testing.assert_allclose(peer_value, value, rtol=1e-3)
    # Rounding may settle a near tie either way.
    assert np.isclose(peer_slope / peer_value, slope / value, atol=1e-5).mean() > 0.999


def time_penalty() -> None:
    """Value and gradient. On TensorFlow, all rivals run without XLA and then all with it."""
    print_header("kernel", "filters", "XLA", "FBR, ms", *PEERS)
    for xla in (False, True) if backend.TENSORFLOW else (backend.JAX,):
        for shape, count in PENALTY_CASES:
            kernel, fbr = make_case(shape, count)
            rows = fbr.filters(shape).reshape(-1, np.prod(shape[:-2])).astype("float32")
            rivals = {"FBR": own().timed(fbr, kernel, backward=True, xla=xla)}
            for name, peer in PEERS.items():
                penalty = partial(peer, filters=ops.convert_to_tensor(rows))
                rivals[name] = own().timed(penalty, kernel, backward=True, xla=xla)
                assert_agree(rivals["FBR"], rivals[name])
            times = median_times(rivals, rounds=6, seconds=0.05)
            ratios = [f"{times[name] / times['FBR']:.1f}×" for name in PEERS]
            print_row([label(shape), len(rows), "on" if xla else "off", times["FBR"], *ratios])


def volume_net(shape: tuple[int, ...], classes: int, regularizer: Any) -> keras.Model:
    """Its kernel has 4,096 pixels, and it does little else."""
    convolution = keras.layers.Conv3D(8, 16, kernel_regularizer=regularizer)
    head = [keras.layers.GlobalAveragePooling3D(), keras.layers.Dense(classes)]
    return keras.Sequential([keras.Input(shape), convolution, *head])


# The factory, the shape of a batch, and how many turns each rival takes.
STEP_CASES = {
    "baseline_cnn": (baseline_cnn, (128, 32, 32, 3), 20),
    "resnet50": (resnet50, (16, 128, 128, 3), 8),
    "volume_net": (volume_net, (2, 20, 20, 20, 2), 20),
}
PENALTIES = {
    "L2": lambda: keras.regularizers.L2(1e-4),
    "`FBR()`": FBR,
    "with orthogonality": lambda: FBR(orthogonality=1e-2),
    "`regularize`": lambda: None,
}


def training_step(name: str, arm: str) -> Callable[[], Any]:
    factory, shape, _ = STEP_CASES[name]
    generator = np.random.default_rng(0)
    images, labels = generator.random(shape, "float32"), generator.integers(10, size=shape[0])
    model = factory(shape[1:], 10, PENALTIES[arm]())
    if arm == "`regularize`":
        regularize(model, verbose=False)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    # This is the function that `fit` calls for each batch.
    return partial(model.train_on_batch, images, labels)


def time_steps() -> None:
    print_header("model", "batch", "L2, ms", *(f"{arm} ÷ L2" for arm in list(PENALTIES)[1:]))
    for name in ("baseline_cnn", "resnet50"):
        _, shape, rounds = STEP_CASES[name]
        steps = {arm: training_step(name, arm) for arm in PENALTIES}
        l2, *others = median_times(steps, rounds).values()
        print_row([name, label(shape), l2, *(f"{time / l2:.2f}" for time in others)])


def peak_after_steps(arm: str) -> float:
    step = training_step("volume_net", arm)
    for _ in range(5):
        step()
    return linux_megabytes("VmHWM")


def time_volumes() -> None:
    arms = ("L2", "`regularize`")
    times = median_times({arm: training_step("volume_net", arm) for arm in arms})
    kernel, penalties = (
        make_case((16, 16, 16, 2, 8), None)[0],
        [PENALTIES["L2"](), default_penalty()],
    )
    calls = [own().timed(penalty, kernel, backward=True, xla=False) for penalty in penalties]
    alone = median_times(dict(zip(arms, calls, strict=True)))
    print_header("a 16×16×16×2×8 kernel with", "step, ms", "penalty alone, ms", "peak memory, MB")
    for arm in arms:
        print_row([arm, times[arm], alone[arm], in_new_process(peak_after_steps, arm)])


def extra_megabytes(shape: tuple[int, ...], count: int) -> float:
    """How far one value and gradient raise the peak resident memory."""
    # Load the thread pools first.
    small_kernel, small_fbr = make_case((3, 3, 2, 2), 2, orthogonality=1.0)
    own().timed(small_fbr, small_kernel, backward=True, xla=False)()
    kernel, fbr = make_case(shape, count, orthogonality=1.0)
    before = linux_megabytes("VmRSS")
    own().timed(fbr, kernel, backward=True, xla=False)()
    return linux_megabytes("VmHWM") - before


def measure_memory() -> None:
    print_header("kernel", "filters", "kernel, MB", "extra with both terms, MB")
    for shape, count in MEMORY_CASES:
        extra = in_new_process(extra_megabytes, shape, count)
        print_row([label(shape), count, float(4 * np.prod(shape) / 1e6), extra])


PARTS = {
    "penalty": time_penalty,
    "steps": time_steps,
    "volumes": time_volumes,
    "memory": measure_memory,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
