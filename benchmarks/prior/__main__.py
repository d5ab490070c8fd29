"""Measure `with_prior` against tuned rivals, and print the tables. The same command resumes it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.data import load
from benchmarks.prior import search, tables
from benchmarks.prior.arms import ARMS
from benchmarks.prior.tasks import SUITE, TASKS, Task
from keras_fbr.data import Data
from keras_fbr.experiments import Arm
from keras_fbr.experiments.runner import Runner
from keras_fbr.progress import RunCount, console
from keras_fbr.runs.store import Store
from keras_fbr.runs.training import Run

VALIDATION_IMAGES = 3000


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prior", description=__doc__)
    add = parser.add_argument
    sources = ", ".join(dict.fromkeys(task.source for task in TASKS.values()))
    add("data", type=Path, help=f"the folder that holds {sources}")
    add("--tasks", nargs="+", choices=TASKS, default=list(SUITE), help="(default: the suite's ten)")
    add("--arms", nargs="+", choices=ARMS, help="the first is the reference (default: each task's)")
    add("--seeds", type=int, default=3, choices=range(1, 11), help="runs of each arm (default: 3)")
    add("--test", action="store_true", help="also score on the test images; do that last")
    add("--out", type=Path, default=Path("keras-fbr-prior"), help="(default: keras-fbr-prior)")
    options = parser.parse_args(arguments)
    results: dict[str, dict[str, tables.Result]] = {}
    for name in options.tasks:
        task = TASKS[name]
        data = load(
            options.data / task.source,
            image_size=task.side,
            images_per_class=task.per_class,
            validation_images=VALIDATION_IMAGES,
        )
        results[name] = {
            arm: measure(task, data, ARMS[arm], options.out / name, options.seeds, options.test)
            for arm in options.arms or task.arms
        }
    tables.print_tables(results)


def measure(task: Task, data: Data, arm: Arm, out: Path, seeds: int, test: bool) -> tables.Result:
    """Tune an arm on the first seed's validation accuracy, and run the others at its best."""
    function = task.model_function(data)

    def runner(rate: float) -> Runner:
        store = Store(out / f"{arm.name}-rate-{rate:g}")
        store.claim({"data": data.digest[:16], "steps": task.steps})
        return Runner(function, data, task.recipe(rate), 1, 1, 1, store)

    def train(rate: float, strength: float | None, seed: int = 0) -> Run:
        console.print(f"{out.name}, rate {rate:g}", end=" ")
        # A search does not know how many runs it will take.
        return runner(rate).train(arm, strength, seed, RunCount(1))

    rate, strength = search.climb(train, arm.strength and task.strength, task.refine)
    runs = [train(rate, strength, seed) for seed in range(seeds)]
    return tables.Result(rate, runs, [runner(rate).score(arm, run) for run in runs if test])


if __name__ == "__main__":
    main()
