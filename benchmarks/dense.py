"""Score the networks of examples/dense, each at its best learning rate. The same command resumes.

python -m benchmarks.dense normals
python -m benchmarks.dense completion
python -m benchmarks.dense saliency ECSSD
"""

import argparse
import importlib
import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.timing import print_header, print_row

SEEDS = (0, 1, 2)
Scores = dict[str, Any]


def stored_run(task: Any, folder: Path, network: str, rate: float, seed: int = 0) -> Scores:
    path = folder / f"{network}, {task.steps} steps, rate {rate:.2g}, seed {seed}.json"
    if not path.exists():
        model = task.fit(network, seed, rate)
        scores = {x: task.evaluate(model, getattr(task, x)) for x in ("validation", "test")}
        path.write_text(json.dumps({**scores, "weights": model.count_params()}))
        print(f"{path.stem}: validation {scores['validation']}", file=sys.stderr)
    return json.loads(path.read_text())


def best_rate(run: Callable[[float], Scores], rate: float) -> float:
    """Move by factors of 3 until both neighbours do worse on validation data."""

    def badness(rate: float) -> float:
        name, score = next(iter(run(rate)["validation"].items()))
        return -score if name.startswith("IoU") else score

    while (best := min((rate, rate * 3, rate / 3), key=badness)) != rate:
        rate = best
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dense", description=__doc__)
    parser.add_argument("task", choices=["normals", "completion", "saliency"])
    parser.add_argument("ecssd", nargs="*", help="the folder that `saliency` needs")
    parser.add_argument("--networks", nargs="+", help="(default: all)")
    parser.add_argument("--out", type=Path, default=Path("keras-fbr-dense"))
    options = parser.parse_args()
    task = importlib.import_module(f"examples.dense.{options.task}").make_task(*options.ecssd)
    folder = options.out / options.task
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for network in options.networks or task.networks:
        run = partial(stored_run, task, folder, network)
        rate = best_rate(run, task.networks[network][1])
        runs = [run(rate, seed) for seed in SEEDS]
        scores = {name: [x["test"][name] for x in runs] for name in runs[0]["test"]}
        cells = [f"{statistics.mean(x):.3g} ± {statistics.stdev(x):.2g}" for x in scores.values()]
        rows.append([network, f"{runs[0]['weights']:,}", rate, *cells])
    print_header("network", "weights", "rate", *scores)
    for row in rows:
        print_row(row)


if __name__ == "__main__":
    main()
