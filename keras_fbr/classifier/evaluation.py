"""How well a classifier does on held-out images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from scipy import stats

from keras_fbr.progress import console


@dataclass(frozen=True)
class Evaluation:
    """What `train` returns. Accuracies are in 0..1.

    Attributes:
        class_names: The order of the classes in the other attributes.
        learned: Each class's number of images that the saved model has learned from.
        confusion: Counts of held-out images, by true class (rows) and answer (columns).
        out: The folder that holds the model.
    """

    class_names: list[str]
    learned: list[int]
    confusion: np.ndarray
    out: Path

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, for the luck of the held-out images."""
        test = stats.binomtest(int(self.confusion.trace()), int(self.confusion.sum()))
        low, high = test.proportion_ci(method="wilson")
        return float(low), float(high)

    @property
    def baseline(self) -> float:
        """The accuracy of always answering the largest held-out class."""
        return float(self.confusion.sum(axis=1).max() / self.confusion.sum())

    def summary(self) -> dict[str, Any]:
        counts, right = self.confusion.sum(axis=1).tolist(), self.confusion.diagonal().tolist()
        classes = [
            {"name": name, "learned": learned, "held_out": n, "accuracy": k / n if n else None}
            for name, learned, n, k in zip(
                self.class_names, self.learned, counts, right, strict=True
            )
        ]
        figures = {"accuracy": self.accuracy, "interval": self.interval, "baseline": self.baseline}
        return figures | {"classes": classes, "confusion": self.confusion.tolist()}

    def show(self) -> None:
        table = Table(box=box.MARKDOWN)
        table.add_column("class", overflow="fold")
        for title in ("images", "held out", "right %"):
            table.add_column(title, justify="right")
        table.add_column("most often taken for", overflow="fold")
        errors = self.confusion - np.diag(self.confusion.diagonal())
        for row, wrong in zip(self.summary()["classes"], errors, strict=True):
            table.add_row(
                row["name"],
                f"{row['learned']:,}",
                f"{row['held_out']:,}",
                f"{100 * row['accuracy']:.1f}" if row["held_out"] else "",
                f"{self.class_names[wrong.argmax()]} ({wrong.max()})" if wrong.any() else "",
            )
        console.print(table)
        low, high = self.interval
        console.print(
            f"Held-out accuracy: {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}). "
            f"Always answering the largest class scores {self.baseline:.1%}."
        )


def confusion_matrix(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    confusion = np.zeros((probabilities.shape[1],) * 2, int)
    np.add.at(confusion, (labels, probabilities.argmax(axis=1)), 1)
    return confusion
