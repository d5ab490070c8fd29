"""Images and labels as NumPy arrays, in memory or in an `.npz` file."""

import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.data.decoding import MOST_BANDS
from keras_fbr.data.source import SPLIT_WORDS, Source

KEY_PAIRS = (("x", "y"), ("images", "labels"))
KEY_PATTERNS = {"{}": "train"} | {
    pattern: split
    for name, split in SPLIT_WORDS.items()
    if split != "unlabelled"
    for pattern in ("{}_" + name, name + "_{}")
}


def open_npz(path: Path, scratch: Path | None) -> Source:
    """Unpack the arrays and map them, since `np.load` would read each into memory."""
    try:
        with (
            zipfile.ZipFile(path) as archive,
            tempfile.TemporaryDirectory(
                prefix=".unpacked-", dir=scratch, ignore_cleanup_errors=True
            ) as folder,
        ):
            members = {Path(name).stem.lower(): name for name in archive.namelist()}
            wanted = {"class_names"}.union(*_keys(members).values()) & members.keys()
            arrays = {
                key: _memory_map(archive.extract(members[key], folder)) for key in sorted(wanted)
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"'{path}' must be a folder, a zip archive, a CSV file or an .npz file: {error}"
        ) from error
    return open_arrays(arrays)


def _memory_map(file: str) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r")
    except ValueError as error:
        raise ValueError(
            f"`{Path(file).stem}` must be a whole array that needs no pickle. Save names with "
            f"`.astype(str)`, and images of mixed sizes as files in class folders. ({error})"
        ) from error


def open_arrays(arrays: Mapping[str, np.ndarray]) -> Source:
    found = {key.lower(): np.asarray(array) for key, array in arrays.items()}
    keys = _keys(found)
    images = {split: as_channels_last(x, found[x]) for split, (x, _) in keys.items()}
    whites = {split: white_level(array) for split, array in images.items()}
    values = {split: _flat_labels(y, found[y], len(found[x])) for split, (x, y) in keys.items()}
    class_names, labels = _number_classes(values, found.get("class_names"))

    def read(split: str, indices: np.ndarray) -> Iterator[np.ndarray]:
        """Bring each split to the scale of the training images."""
        array, white, train_white = images[split], whites[split], whites["train"]
        if "uint8" in (array.dtype, images["train"].dtype):
            return (as_uint8(array[index], white) for index in indices)
        if white and train_white and white != train_white:
            return (array[index] * np.float32(train_white) / white for index in indices)
        return (array[index] for index in indices)

    return Source(class_names, labels, read, channels=1 if images["train"].shape[3] == 1 else 3)


def _keys(arrays: Collection[str]) -> dict[str, tuple[str, str]]:
    """Return the keys of each split's images and labels."""
    keys = {}
    for pattern, split in KEY_PATTERNS.items():
        for x, y in (map(pattern.format, pair) for pair in KEY_PAIRS):
            if x in arrays and y not in arrays and split != "test":
                raise ValueError(f"The images `{x}` need labels `{y}`. Found: {listing(arrays)}.")
            if x in arrays and y in arrays:
                keys[split] = (x, y)
    if "train" not in keys:
        raise ValueError(
            "Expected arrays named `x` and `y`, or `x_train` and `y_train` (with `x_test` and "
            f"`y_test` if you have them). Found: {listing(arrays)}."
        )
    return keys


def as_channels_last(key: str, images: np.ndarray) -> np.ndarray:
    if images.dtype.kind not in "buif":
        raise ValueError(f"`{key}` must hold numbers. Received: dtype {images.dtype}.")
    result = images[..., None] if images.ndim == 3 else images
    if result.ndim == 4:
        _, first, middle, last = result.shape
        if last > 4 and first < min(middle, last) and (first <= 4 or middle == last):
            result = np.moveaxis(result, 1, 3)
    if result.ndim != 4 or result.shape[3] > MOST_BANDS or not result.size:
        raise ValueError(
            f"`{key}` must have shape (n, height, width), with or without an axis of at most "
            f"{MOST_BANDS} channels before or after the sides. Received: {images.shape}."
        )
    return result


def white_level(images: np.ndarray) -> int | None:
    """Return the value of white, 1 or 255, if most of the images are at such a scale."""
    if images.dtype == "uint8":
        return 1 if images.max() <= 1 else 255
    some = images[:: 1 + len(images) // 200]
    low, high = np.median(some.min((1, 2, 3))), np.median(some.max((1, 2, 3)))
    if low > -0.001 and 0 < high < 1.001:
        return 1
    return 255 if low > -0.5 and 8 <= high < 255.5 and "int16" not in images.dtype.name else None


def as_uint8(image: np.ndarray, white: int | None) -> np.ndarray:
    """Scale an image so that `white` becomes 255. If that is unknown, leave the image as it is."""
    if not white or (white == 255 and image.dtype == "uint8"):
        return image
    return np.rint(np.nan_to_num(image * np.float32(255 / white))).clip(0, 255).astype("uint8")


def _flat_labels(key: str, labels: np.ndarray, count: int) -> np.ndarray:
    if labels.ndim not in (1, 2) or len(labels) != count:
        raise ValueError(
            f"`{key}` must have shape ({count},), ({count}, 1) or ({count}, classes), to match "
            f"its images. Received: {labels.shape}."
        )
    if labels.size != count:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise ValueError(f"`{key}` has shape {labels.shape}, but its rows are not one-hot.")
        return labels.argmax(axis=1)
    if labels.dtype.kind in "SUO":
        return _text(labels)
    if not (np.isfinite(labels).all() and (labels % 1 == 0).all()):
        raise ValueError(f"`{key}` must hold whole numbers or names. Received: fractions or NaN.")
    return labels.ravel().astype(int)


def _number_classes(
    values: dict[str, np.ndarray], names: np.ndarray | None
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the class names, and labels that count from 0."""
    distinct = np.unique(np.concatenate(list(values.values())))
    if names is None:
        labels = {split: np.searchsorted(distinct, value) for split, value in values.items()}
        return distinct.astype(str).tolist(), labels
    if not set(distinct.tolist()) <= set(range(names.size)):
        raise ValueError(
            f"With {names.size} `class_names`, labels must be 0..{names.size - 1}. "
            f"Received: {listing(distinct)}."
        )
    return _text(names).tolist(), values


def _text(names: np.ndarray) -> np.ndarray:
    decoded = np.char.decode(names, "utf-8") if names.dtype.kind == "S" else names
    return decoded.ravel().astype(str)
