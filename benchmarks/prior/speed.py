"""A training step under `with_prior` against L2, on the backend that KERAS_BACKEND names.

python -m benchmarks.prior.speed
"""

import argparse
import functools
import time

import keras
import numpy as np

from benchmarks.prior import arms, networks
from benchmarks.timing import label, median_times, print_header, print_row
from keras_fbr import with_prior
from keras_fbr.models import baseline_cnn, resnet50

# The factory, the shape of a batch, and how many turns each rival takes.
CASES = {
    "residual": (networks.residual, (32, 32, 32, 3), 30),
    "baseline_cnn": (baseline_cnn, (64, 32, 32, 3), 30),
    "resnet50": (resnet50, (16, 96, 96, 3), 12),
}


def time_step(name: str) -> None:
    factory, shape, rounds = CASES[name]
    generator = np.random.default_rng(0)
    images, labels = generator.random(shape, "float32"), generator.integers(10, size=shape[0])
    plain = factory(shape[1:], 10)
    start = time.perf_counter()
    prior = with_prior(plain, images, verbose=False)
    seconds = time.perf_counter() - start
    rivals = {}
    for arm, model in {"L2": arms.l2(lambda: plain, 1e-4), "prior": prior}.items():
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        rivals[arm] = functools.partial(model.train_on_batch, images, labels)
    times = median_times(rivals, rounds)
    longer = f"{times['prior'] / times['L2'] - 1:.1%}"
    print_row([keras.backend.backend(), name, label(shape), *times.values(), longer, seconds])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=CASES, nargs="+", default=list(CASES))
    cases = parser.parse_args().only
    print_header("backend", "model", "batch", "L2, ms", "prior, ms", "longer by", "`with_prior`, s")
    for case in cases:
        time_step(case)
