"""Split labelled images, and decode them once into a file that batches stream from."""

import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_fbr.arguments import check_integer, listing
from keras_fbr.data.decoding import ImageLike
from keras_fbr.data.opening import DataLike, open_source
from keras_fbr.data.pixels import PixelRule, Shape, to_unit_range
from keras_fbr.data.source import Source
from keras_fbr.data.splits import ChosenImages, three_ways
from keras_fbr.data.survey import Size, choose_rule
from keras_fbr.progress import track

SURVEYED_IMAGES = 200  # A sample of this size decides the image size and the pixel range.
MOST_UNREADABLE = 0.05  # More than this share is a fault in the data set, and not bad luck.
AFTER_CLEANING = "once copies of held-out images and unreadable files are left out"


@dataclass(frozen=True)
class Pixels:
    """Reads like an array of images in 0..1, and converts only those that are asked for."""

    stored: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, indices: int | np.ndarray | slice) -> np.ndarray:
        return to_unit_range(self.stored[indices])


@dataclass(frozen=True)
class Split:
    """Labelled images `(n, height, width, channels)`, as `PixelRule.read` gave them, on disk."""

    images: np.ndarray
    labels: np.ndarray
    names: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> Split:
        return Split(self.images[rows], self.labels[rows], self.names[rows])

    @property
    def pixels(self) -> Pixels:
        return Pixels(self.images)

    def batch(self, indices: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return those images in 0..1, and their labels."""
        return self.pixels[indices], self.labels[indices]


@dataclass(frozen=True)
class Data:
    """The splits. `digest` changes with any of their pixels or labels."""

    train: Split
    validation: Split
    test: Split
    train_and_validation: Split
    class_names: list[str]
    rule: PixelRule
    digest: str
    notes: list[str]

    @property
    def input_shape(self) -> Shape:
        return self.rule.shape

    def __str__(self) -> str:
        splits = {"train on": self.train, "validate on": self.validation, "test on": self.test}
        counts = ", ".join(f"{len(split):,} to {use}" for use, split in splits.items() if split)
        shape = "x".join(map(str, self.input_shape))
        first = f"{len(self.class_names)} classes at {shape}: {counts.replace(' ', ' images ', 1)}."
        return "\n".join([first, f"Classes: {listing(self.class_names)}.", *self.notes])


def load_data(
    data: DataLike | Source,
    *,
    image_size: Size = None,
    channels: int | None = None,
    images_per_class: int | None = None,
    split: Callable[[Source, int | None], ChosenImages] = three_ways,
    eight_bit: bool = False,
    scratch: Path | None = None,
) -> Data:
    """Split and decode `data`. `compare` describes the first three options.

    `split` chooses the held-out images, and `eight_bit` rounds deep images to 8 bits of their usual
    range. The decoded pixels are kept in a temporary file in the folder `scratch`.
    """
    if images_per_class is not None:
        check_integer("images_per_class", images_per_class, minimum=1)
    source = (data if isinstance(data, Source) else open_source(data, scratch)).learnable()
    chosen = split(source, images_per_class)
    surveyed = _survey_sample(chosen["train"][1], source.labels["train"])
    images = source.read("train", surveyed)
    rule = choose_rule(images, image_size, channels, source.channels, eight_bit)
    digest = hashlib.sha256()
    labels, names, unreadable, held_out, ends, copies = [], [], [], set(), {}, 0
    with tempfile.TemporaryFile(dir=scratch) as file:
        for name in ("test", "validation", "train"):  # Of equal images, the held-out one is kept.
            origin, indices = chosen.get(name, ("train", surveyed[:0]))
            decoded = read_all(source.read(origin, indices), rule)
            hashes = set()
            for pixels, index in zip(
                track(decoded, f"Reading {name} images", len(indices)), indices, strict=True
            ):
                if isinstance(pixels, Exception):
                    unreadable.append(f"'{source.name(origin, index)}' ({pixels})")
                elif (key := hashlib.sha256(pixels.data).digest()) in held_out:
                    copies += 1
                else:
                    file.write(pixels.data)
                    labels.append(source.labels[origin][index])
                    names.append(source.name(origin, index))
                    hashes.add(key)
                    digest.update(key + f"{name}{labels[-1]}".encode())
            held_out |= hashes
            ends[name] = len(labels)
        if len(unreadable) > MOST_UNREADABLE * (len(labels) + copies + len(unreadable)):
            named = listing(unreadable, 100)
            raise ValueError(f"Cannot read these images; mend or remove them: {named}.")
        file.flush()
        mapped = np.memmap(file, rule.stored_dtype, "r", shape=(len(labels), *rule.shape))
    whole = Split(np.asarray(mapped), np.array(labels, "int32"), names)
    splits = {
        "test": whole[: ends["test"]],
        "validation": whole[ends["test"] : ends["validation"]],
        "train": whole[ends["validation"] :],
    }
    kept = np.unique(splits["train"].labels)
    if lost := [name for label, name in enumerate(source.class_names) if label not in kept]:
        problem = f"classes that have no training images, {AFTER_CLEANING}: {listing(lost)}."
        if len(kept) < 2 or len(lost) > len(kept):
            raise ValueError(f"There are {problem}")
        rest = replace(source.with_classes(kept), notes=[*source.notes, f"Left out {problem}"])
        options: dict[str, Any] = {"split": split, "eight_bit": eight_bit, "scratch": scratch}
        options |= {"image_size": image_size, "channels": channels}
        return load_data(rest, images_per_class=images_per_class, **options)
    if empty := [name for name in chosen if not splits[name]]:
        raise ValueError(f"The {empty[0]} split has no images, {AFTER_CLEANING}.")
    notes = [*source.notes]
    if unreadable:
        notes.append(f"Left out images that cannot be read: {listing(unreadable, 100)}.")
    if copies:
        notes.append(f"Left out exact copies of held-out images: {copies}.")
    if rule.range and rule.dtype != "uint8":
        notes.append("Pixels of {:g}..{:g} are scaled to 0..1.".format(*rule.range))
    return Data(
        **splits,
        train_and_validation=whole[ends["test"] :],
        class_names=source.class_names,
        rule=rule,
        digest=digest.hexdigest(),
        notes=notes,
    )


def read_all(images: Iterable[ImageLike], rule: PixelRule) -> Iterator[np.ndarray | Exception]:
    """Yield each image's pixels or its error, decoding on threads a few at a time."""

    def attempt(image: ImageLike) -> np.ndarray | Exception:
        try:
            return rule.read(image)
        except OSError as error:
            return ValueError(error.strerror or error)  # Without the path, which callers add.
        except ValueError as error:
            return ValueError(str(error))  # Without the traceback, which holds the pixels.

    with ThreadPoolExecutor(4) as pool:
        for chunk in itertools.batched(images, 64, strict=False):
            yield from (map if isinstance(chunk[0], np.ndarray) else pool.map)(attempt, chunk)


def _survey_sample(indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return evenly spaced indices, and two of each class unless the classes are many."""
    classes = np.unique(labels[indices])[: SURVEYED_IMAGES // 2]
    pairs = [indices[labels[indices] == label][:2] for label in classes]
    return np.unique(np.concatenate([indices[:: 1 + len(indices) // SURVEYED_IMAGES], *pairs]))
