"""Score `train`, with no options, on little data. The same command resumes it.

python -m benchmarks.train DATA_FOLDER [--test] [--pretrained]
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import keras_fbr
from benchmarks.timing import print_header, print_row
from keras_fbr.runs.store import Store

VALIDATION_IMAGES = 3000


class Task(NamedTuple):
    per_class: int
    side: int


TASKS = {
    "cifar10": Task(100, 32),
    "eurosat": Task(50, 64),
    "caltech101": Task(30, 64),
    "blood": Task(50, 64),
}


def link_task(source: Path, per_class: int, test: bool, target: Path) -> Path:
    """Make `train` and `test` folders. Without `test`, the second holds validation images.

    Where the source has no test split, half of the other images validate and half test.
    """
    has_splits = (source / "test").is_dir()
    folders = sorted((source / "train" if has_splits else source).iterdir())
    rng = np.random.default_rng(0)
    for folder in folders:
        paths = sorted(folder.iterdir())
        paths = [paths[index] for index in rng.permutation(len(paths))]
        held_out = paths[per_class:][not test :: 2]
        if has_splits:
            own = sorted((source / "test" / folder.name).iterdir())
            held_out = own if test else held_out[: VALIDATION_IMAGES // len(folders)]
        for split, chosen in {"train": paths[:per_class], "test": held_out}.items():
            (target / split / folder.name).mkdir(parents=True, exist_ok=True)
            for path in chosen:
                if not (link := target / split / folder.name / path.name).exists():
                    link.symlink_to(path.resolve())
    return target


def measure(folder: Path, side: int, seed: int, out: Path) -> dict[str, float]:
    def compute() -> dict[str, float]:
        start = time.perf_counter()
        confusion = keras_fbr.train(folder, image_size=side, seed=seed, out=out).confusion
        return scores(confusion) | {"minutes": (time.perf_counter() - start) / 60}

    return Store(out).json("benchmark.json", compute)


def scores(confusion: np.ndarray) -> dict[str, float]:
    right, counts = confusion.diagonal(), confusion.sum(axis=1)
    by_class = right[counts > 0] / counts[counts > 0]
    return {"accuracy %": 100 * right.sum() / counts.sum(), "class mean %": 100 * by_class.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.train", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help=f"the folder that holds {', '.join(TASKS)}")
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--test", action="store_true", help="score on the test images; do that last")
    add("--pretrained", action="store_true", help="score a linear head on ResNet-18 instead")
    add("--out", type=Path, default=Path("keras-fbr-train-benchmark"))
    options = parser.parse_args()
    rows = {}
    for name in options.tasks:
        task, out = TASKS[name], options.out / f"{name}-{'test' if options.test else 'validation'}"
        folder = link_task(options.data / name, task.per_class, options.test, out / "images")
        if options.pretrained:
            from benchmarks.pretrained import linear_head

            start = time.perf_counter()
            row = scores(linear_head(folder, task.side))
            rows[name] = [row | {"minutes": (time.perf_counter() - start) / 60}]
        else:
            rows[name] = [measure(folder, task.side, s, out / f"seed-{s}") for s in options.seeds]
    print_header("task", *rows[name][0])
    for name, runs in rows.items():
        print_row([name, *(_spread([run[key] for run in runs]) for key in runs[0])])


def _spread(values: list[float]) -> str:
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{deviation}"


if __name__ == "__main__":
    main()
