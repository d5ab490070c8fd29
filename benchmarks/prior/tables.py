"""The suite's tables. The first arm is the reference."""

import dataclasses

import numpy as np

from benchmarks.prior.tasks import HELD_OUT
from benchmarks.timing import print_header, print_row
from keras_fbr.experiments.display import points
from keras_fbr.experiments.results import paired_difference
from keras_fbr.runs.training import Run, Score


@dataclasses.dataclass(frozen=True)
class Result:
    """An arm's runs at its tuned rate and strength, and their test scores if there are any."""

    rate: float
    runs: list[Run]
    scores: list[Score]

    @property
    def correct(self) -> np.ndarray:
        return np.array([score.correct for score in self.scores])

    @property
    def percent(self) -> float:
        accuracies = self.correct if self.scores else [r.validation_accuracy for r in self.runs]
        return 100 * float(np.mean(accuracies))

    @property
    def settings(self) -> str:
        return ", ".join(f"{value:g}" for value in (self.rate, self.runs[0].strength) if value)


def print_tables(results: dict[str, dict[str, Result]]) -> None:
    names = list(dict.fromkeys(name for arms in results.values() for name in arms))
    first, last = names[0], names[-1]
    tested = all(result.scores for arms in results.values() for result in arms.values())
    difference = [f"{last} − {first} (95% interval)"] * tested
    print_header("test %" if tested else "validation %", *names, *difference)
    for task, arms in results.items():
        cells = [f"{arms[name].percent:.1f}" if name in arms else "" for name in names]
        if tested and last in arms:
            cells.append(points(paired_difference(arms[last].correct, arms[first].correct)))
        print_row([task, *cells])
    whole = [task for task, arms in results.items() if list(arms) == names]
    for title, tasks in [("all", whole), ("held out", [t for t in whole if t in HELD_OUT])]:
        if len(tasks) > 1:
            means = np.mean([[results[task][name].percent for name in names] for task in tasks], 0)
            print_row([f"mean gain, {title}", "", *(f"{m - means[0]:+.1f}" for m in means[1:])])

    print_header("tuned rate, strength", *names)
    for task, arms in results.items():
        print_row([task, *(arms[name].settings if name in arms else "" for name in names)])
