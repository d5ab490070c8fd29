"""What every kind of data is reduced to before it is split and decoded."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.data.decoding import ImageLike

# The words that people name their splits by, and our name for each.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation", "holdout"], "test"),
    **dict.fromkeys(["pred", "predict", "prediction", "unlabeled", "unlabelled"], "unlabelled"),
}


@functools.lru_cache(1024)
def split_named(name: str) -> str | None:
    """Return the split that a name such as `seg_train`, `TestSet` or `test1` stands for."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    stems = (re.sub("(set|data|images)$", "", word.lower()) for word in words)
    splits = {SPLIT_WORDS[stem] for stem in stems if stem in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


@dataclass(frozen=True)
class Source:
    """Labelled images that are not yet decoded.

    Attributes:
        class_names: The name of each label.
        labels: For `"train"`, and `"validation"` and `"test"` if they exist, integers `(n,)`.
            An image with a negative label is not used.
        read: Takes a split and ascending indices, and yields those images.
        names: The name of each image, where the images are files.
        channels: How many channels a grey or colour image gets, unless the user chooses.
        notes: What was left out, for the user to read.
    """

    class_names: list[str]
    labels: dict[str, np.ndarray]
    read: Callable[[str, np.ndarray], Iterable[ImageLike]]
    names: dict[str, list[str]] = field(default_factory=dict)
    channels: int = 3
    notes: list[str] = field(default_factory=list)

    def name(self, split: str, index: int) -> str:
        return self.names[split][index] if self.names else f"image {index} of {split}"

    def with_classes(self, kept: np.ndarray) -> Source:
        """Keep the classes of these ascending labels, and the splits that still have images."""
        labels = {
            split: np.where(np.isin(old, kept), kept.searchsorted(old), -1)
            for split, old in self.labels.items()
            if np.isin(old, kept).any()
        }
        return replace(self, class_names=[self.class_names[c] for c in kept], labels=labels)

    def learnable(self) -> Source:
        """Leave out the classes that have no training image."""
        kept = np.unique(self.labels["train"][self.labels["train"] >= 0])
        result = self.with_classes(kept)
        if len(kept) < 2:
            found = listing(result.class_names) or "none"
            raise ValueError(f"Expected training images of two or more classes. Found: {found}.")
        lost = sorted(set(self.class_names) - set(result.class_names))
        note = f"Left out classes that have no training image: {listing(lost)}."
        return replace(result, notes=[*self.notes, note]) if lost else result
