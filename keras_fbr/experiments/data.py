"""Split labelled images three ways, and decode them once into a file that batches stream from."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from keras_fbr.arguments import check_choice, check_integer, listing
from keras_fbr.experiments.images import DECODING_ERRORS, ImageLike, Shape, decode, to_unit_range
from keras_fbr.experiments.progress import track
from keras_fbr.experiments.sources import DataLike, open_source
from keras_fbr.experiments.sources.source import Source

HELD_OUT_SHARE = 0.2
# Validation runs after every epoch, so it follows the training set's size within these bounds.
VALIDATION_BOUNDS = (1000, 5000)
DEFAULT_SIZE, LARGEST_OWN_SIZE, LARGEST_SIZE = 64, 128, 4096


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
    """uint8 `images` `(n, height, width, channels)`, mapped from disk, and `labels` `(n,)`."""

    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, indices: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return those images in 0..1, and their labels."""
        return to_unit_range(self.images[indices]), self.labels[indices]


@dataclass(frozen=True)
class Data:
    """The three splits. `digest` changes with any of their pixels or labels."""

    train: Split
    validation: Split
    test: Split
    class_names: list[str]
    input_shape: Shape
    digest: str
    notes: list[str]


def load_data(
    data: DataLike,
    *,
    image_size: int | tuple[int, int] | None = None,
    channels: int | None = None,
    images_per_class: int | None = None,
    most_classes: int | None = None,
    validation_images: int | None = None,
    scratch: Path | None = None,
) -> Data:
    """Split and decode `data`. `compare` describes the first three options.

    `most_classes` keeps that many, evenly spaced in their order. `validation_images` replaces the
    limit on those held out to validate on. `scratch` holds the pixels.
    """
    if images_per_class is not None:
        check_integer("images_per_class", images_per_class, minimum=1)
    source = open_source(data, scratch)
    if most_classes and most_classes < len(source.class_names):
        source = source.with_fewer_classes(most_classes)
    shape = _input_shape(source, image_size, channels)
    digest = hashlib.sha256()
    splits, unreadable, held_out, copies = {}, [], set(), 0
    for name, (origin, indices) in _choose(source, images_per_class, validation_images).items():
        decoded = _decode_all(source.read(origin, indices), shape)
        images = track(decoded, f"Reading {name} images", len(indices))
        labels, hashes = [], set()
        with tempfile.TemporaryFile(dir=scratch) as file:
            for index, (image, pixels) in zip(indices, images, strict=True):
                if isinstance(pixels, Exception):
                    where = image if isinstance(image, Path) else f"image {index} of {origin}"
                    reason = str(pixels).partition(" '")[0]  # Some messages repeat the path.
                    unreadable.append(f"'{where}' ({reason})")
                elif (key := hashlib.sha256(pixels).digest()) in held_out:
                    copies += 1
                else:
                    file.write(pixels)
                    labels.append(source.labels[origin][index])
                    hashes.add(key)
                    digest.update(key + f"{name}{labels[-1]}".encode())
            file.flush()
            if labels:
                mapped = np.memmap(file, "uint8", "r", shape=(len(labels), *shape))
                splits[name] = Split(np.asarray(mapped), np.array(labels, "int32"))
        held_out |= hashes
        if not unreadable:
            _check_classes(source, labels, f"the {name} split, once copies are left out")
    if unreadable:
        named = listing(unreadable, 100)
        raise ValueError(f"Cannot read these images; mend or remove them: {named}.")
    notes = source.notes + [f"Left out exact copies of held-out images: {copies}."] * bool(copies)
    return Data(
        **splits,
        class_names=source.class_names,
        input_shape=shape,
        digest=digest.hexdigest(),
        notes=notes,
    )


def images_for_model(data: DataLike, model: keras.Model, count: int) -> np.ndarray:
    """Return up to `count` images in 0..1, spread over `data`, at a model's input size."""
    taken = getattr(model, "input_shape", None) or (None, None, None, None)
    if len(taken) != 4 or taken[3] not in (None, 1, 3):
        raise ValueError(
            "To be shown images, a model must take (batch, height, width, 1 or 3). "
            f"'{model.name}' takes {taken}."
        )
    source = open_source(data)
    default = _input_shape(source, None, taken[3])
    shape = (taken[1] or default[0], taken[2] or default[1], default[2])
    indices = np.unique(np.linspace(0, len(source.labels["train"]) - 1, count).astype(int))
    images = [decode(image, shape) for image in source.read("train", indices)]
    return to_unit_range(np.stack(images))


def _input_shape(source: Source, size: int | tuple[int, int] | None, channels: int | None) -> Shape:
    check_choice("channels", channels, (None, 1, 3))
    if size is None:
        size = source.size if source.size and max(source.size) <= LARGEST_OWN_SIZE else DEFAULT_SIZE
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    for side in sides:
        check_integer("image_size", side, minimum=1)
    if len(sides) != 2 or max(sides) > LARGEST_SIZE:
        raise ValueError(
            f"`image_size` must be a side or (height, width), of at most {LARGEST_SIZE}. "
            f"Received: image_size={size!r}"
        )
    return sides[0], sides[1], channels or source.channels


def _choose(
    source: Source, per_class: int | None, validation_images: int | None
) -> dict[str, tuple[str, np.ndarray]]:
    """Return, for test, validation and train in turn, a split of the source and indices into it."""
    classes = len(source.class_names)
    if classes < 2:
        raise ValueError(f"Expected two or more classes. Found: {listing(source.class_names)}.")
    for split, labels in source.labels.items():
        _check_classes(source, labels, f"the {split} split")
    # Given one held-out split, whatever its name, we score on it and tune on a part of train.
    given = [split for split in ("test", "validation") if split in source.labels]
    chosen: dict[str, tuple[str, np.ndarray]] = {
        name: (origin, np.arange(len(source.labels[origin])))
        for name, origin in zip(("test", "validation"), given, strict=False)
    }
    rng = np.random.default_rng(0)
    pools = [rng.permutation(np.flatnonzero(source.labels["train"] == c)) for c in range(classes)]
    needed = 3 - len(given)
    if few := [n for n, pool in zip(source.class_names, pools, strict=True) if len(pool) < needed]:
        raise ValueError(
            f"A class needs {needed} or more images, to train on some and hold others out. "
            f"These have fewer: {listing(few)}."
        )
    for name in ("test", "validation")[len(given) :]:
        share = HELD_OUT_SHARE
        if name == "validation":
            kept = sum(len(pool[:per_class]) for pool in pools)
            limit = validation_images or np.clip(kept, *VALIDATION_BOUNDS)
            share = min(share, limit / sum(map(len, pools)))
        parts = [np.split(pool, [max(1, round(share * len(pool)))]) for pool in pools]
        chosen[name] = ("train", np.sort(np.concatenate([taken for taken, _ in parts])))
        pools = [rest for _, rest in parts]
    chosen["train"] = ("train", np.sort(np.concatenate([pool[:per_class] for pool in pools])))
    return chosen


def _check_classes(source: Source, labels: Iterable[int], where: str) -> None:
    present = set(labels)
    if missing := [name for c, name in enumerate(source.class_names) if c not in present]:
        raise ValueError(f"These classes have no images in {where}: {listing(missing)}.")


Decoded = tuple[ImageLike, bytes | Exception]


def _decode_all(images: Iterable[ImageLike], shape: Shape) -> Iterator[Decoded]:
    """Yield each image with its pixels or its error, decoding on threads a few at a time."""

    def attempt(image: ImageLike) -> Decoded:
        try:
            return image, decode(image, shape).tobytes()
        except DECODING_ERRORS as error:
            return image, error

    remaining = iter(images)
    with ThreadPoolExecutor(4) as pool:
        while chunk := list(itertools.islice(remaining, 64)):
            yield from (map if isinstance(chunk[0], np.ndarray) else pool.map)(attempt, chunk)
