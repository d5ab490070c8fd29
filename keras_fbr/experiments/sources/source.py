"""What every kind of data is reduced to before it is split and decoded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from keras_fbr.experiments.images import ImageLike

# The names that people give their splits, and ours for each.
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Source:
    """Labelled images that are not yet decoded.

    Attributes:
        class_names: The name of each label.
        labels: For `"train"`, and `"validation"` and `"test"` if they exist, integers `(n,)`.
        read: Takes a split and ascending indices, and yields those images.
        size: The `(height, width)` that all images share, or `None`.
        channels: 1 or 3.
        notes: What was left out, for the user to read.
    """

    class_names: list[str]
    labels: dict[str, np.ndarray]
    read: Callable[[str, np.ndarray], Iterable[ImageLike]]
    size: tuple[int, int] | None
    channels: int
    notes: list[str] = field(default_factory=list)

    def with_fewer_classes(self, count: int) -> "Source":
        """Keep `count` classes, evenly spaced, since neighbours in order are often alike."""
        kept = np.arange(count) * len(self.class_names) // count
        rows = {split: np.flatnonzero(np.isin(y, kept)) for split, y in self.labels.items()}
        return replace(
            self,
            class_names=[self.class_names[label] for label in kept],
            labels={split: kept.searchsorted(y[rows[split]]) for split, y in self.labels.items()},
            read=lambda split, indices: self.read(split, rows[split][indices]),
        )
