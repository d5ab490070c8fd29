"""`predict`: answers from a folder that `train` has written."""

import csv
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.data.arrays import as_channels_last, as_uint8, white_level
from keras_fbr.data.decoding import ImageLike
from keras_fbr.data.files import list_files
from keras_fbr.data.loading import read_all
from keras_fbr.data.opening import holds_files
from keras_fbr.data.pixels import PixelRule, to_unit_range
from keras_fbr.progress import track
from keras_fbr.runs.store import FORMAT_VERSION, Store

PathLike = str | os.PathLike[str]

MODEL, CARD = "model.keras", "model.json"
BATCH_VALUES = 2**19
# A cell that a spreadsheet would run as a formula. It would not run a negative number.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)\s*[-=+@]")


class Prediction(NamedTuple):
    file: str
    class_name: str
    probability: float


@dataclass(frozen=True)
class Classifier:
    """A model from pixels at their own scale to probabilities, with what it needs to answer."""

    model: keras.Model
    class_names: list[str]
    rule: PixelRule

    @property
    def batch_size(self) -> int:
        return max(1, BATCH_VALUES // int(np.prod(self.rule.shape)))

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """Classify images as `PixelRule.read` returns them."""
        (low, high), size = self.rule.input_range, self.batch_size
        batches = (to_unit_range(images[i : i + size]) for i in range(0, len(images), size))
        return np.concatenate(
            [self.model.predict_on_batch(low + (high - low) * x) for x in batches]
        )

    def save(self, store: Store) -> None:
        store.file(MODEL, self.model.save)
        card = {"format_version": FORMAT_VERSION, "class_names": self.class_names}
        rule = {"input_shape": self.rule.shape, "pixel_range": self.rule.range}
        store.json(CARD, lambda: card | rule | {"dtype": self.rule.dtype})

    @classmethod
    def load(cls, folder: PathLike) -> Classifier:
        path = Path(folder).expanduser()
        if not all((path / name).is_file() for name in (MODEL, CARD)):
            raise ValueError(
                f"`folder` must hold {MODEL} and {CARD}, which `train` writes when it ends. If it "
                f"was interrupted, run it again. Received: '{folder}'"
            )
        card = json.loads((path / CARD).read_text("utf-8"))
        if card["format_version"] > FORMAT_VERSION:
            raise ValueError(f"'{folder}' was written by a later keras_fbr. Upgrade this one.")
        pixel_range = card["pixel_range"] and tuple(card["pixel_range"])
        rule = PixelRule(tuple(card["input_shape"]), pixel_range, card["dtype"])
        return cls(keras.saving.load_model(path.resolve() / MODEL), card["class_names"], rule)


def predict(
    folder: PathLike, images: PathLike | Sequence[PathLike] | np.ndarray
) -> list[Prediction]:
    """Classify images with the model that `train` has saved.

    Args:
        folder: The output folder of `train`.
        images: A path or a list of paths, of images, folders or zip archives. Or an array
            of one image or several, with deep pixels at the scale of the training images.

    Returns:
        For each image, a named tuple of `file`, `class_name` and `probability`. A file that cannot
        be read is left out, and named on standard error.

    Example:

    ```python
    for file, name, probability in keras_fbr.predict("keras-fbr-train-photos", "new photos"):
        print(f"{file} is a {name} ({probability:.0%})")
    ```
    """
    classifier, unreadable = Classifier.load(folder), []
    if isinstance(images, np.ndarray):
        named = _from_array(images, classifier.rule)
    else:
        named = list(_from_paths(images))
    if not named:
        raise ValueError(f"`images` must hold at least one image. Found none in: {images}")

    def readable() -> Iterator[tuple[str, np.ndarray]]:
        decoded = read_all((image for _, image in named), classifier.rule)
        for pixels, (name, _) in zip(track(decoded, "Classifying", len(named)), named, strict=True):
            if isinstance(pixels, Exception):
                unreadable.append(f"'{name}' ({pixels})")
            else:
                yield name, pixels

    predictions = []
    for batch in itertools.batched(readable(), classifier.batch_size, strict=False):
        names, pixels = zip(*batch, strict=True)
        for name, row in zip(names, classifier.probabilities(np.stack(pixels)), strict=True):
            answer = classifier.class_names[row.argmax()]
            predictions.append(Prediction(name, answer, float(row.max())))
    if not predictions:
        raise ValueError(f"Cannot read these images: {listing(unreadable, 100)}.")
    if unreadable:
        print(f"Left out images that cannot be read: {listing(unreadable, 100)}.", file=sys.stderr)
    return predictions


def to_csv(predictions: Iterable[Prediction]) -> str:
    """So that no cell is a formula, a file may get `./` before it, and a class an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", "class", "probability"])
    for path, name, probability in predictions:
        path = f"./{path}" if FORMULA.match(path) else path
        name = f"'{name}" if FORMULA.match(name) else name
        writer.writerow([path, name, f"{probability:.4f}"])
    return text.getvalue()


def _from_array(images: np.ndarray, rule: PixelRule) -> list[tuple[str, ImageLike]]:
    is_one = images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4, rule.shape[2]))
    batch = as_channels_last("images", images[None] if is_one else images)
    white = white_level(batch) if rule.dtype == "uint8" and rule.range != (-1, 1) else None
    return [(f"image {number}", as_uint8(image, white)) for number, image in enumerate(batch)]


def _from_paths(images: PathLike | Sequence[PathLike]) -> Iterator[tuple[str, ImageLike]]:
    for given in [images] if isinstance(images, str | os.PathLike) else images:
        if not isinstance(given, str | os.PathLike):
            raise ValueError(f"`images` must be paths or one array. Received: {given!r:.80}")
        path = Path(given).expanduser()
        if not path.exists():
            raise ValueError(f"There is no folder or file '{given}'.")
        if holds_files(path):
            files = list_files(path)
            if others := [file.name for file in files if not file.is_image]:
                print(f"Left out files that are not images: {listing(others, 3)}.", file=sys.stderr)
            yield from ((file.name, file.image) for file in files if file.is_image)
        else:
            yield os.fspath(given), path
