"""A folder of class folders, with or without split folders above them."""

import contextlib
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags

from keras_fbr.arguments import listing
from keras_fbr.experiments.images import DECODING_ERRORS, brightest, open_image
from keras_fbr.experiments.sources.source import SPLIT_NAMES, Source

# Includes HEIC, which Pillow cannot read: such photographs must be named, not skipped.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}
OUTPUT_PREFIX = "keras-fbr-"
SAMPLE = 200  # Images that tell the size and the range of them all.
NEARLY_BLACK = 16  # Of 255: where 12-bit pixels end in a 16-bit file.
QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.


def open_folder(root: Path) -> Source:
    splits = _split_folders(_unwrapped(root))
    folders = {split: _class_folders(_unwrapped(path)) for split, path in splits.items()}
    names = sorted({name for classes in folders.values() for name in classes})
    paths: dict[str, list[Path]] = {split: [] for split in folders}
    labels: dict[str, list[int]] = {split: [] for split in folders}
    everything = list(_files(root))
    for split, classes in folders.items():
        for name, folder in classes.items():
            images = [path for path in _files(folder) if _is_image(path)]
            if not images:
                raise ValueError(f"The class folder '{folder}' is empty: add images or remove it.")
            paths[split] += images
            labels[split] += [names.index(name)] * len(images)
    used = {path for images in paths.values() for path in images}
    unused = [path.relative_to(root) for path in everything if path not in used]
    note = f"Left out, as they are not images in a class folder: {listing(unused, 3)}."
    sample = paths["train"][:: max(1, len(paths["train"]) // SAMPLE)]
    _check_range(sample)
    return Source(
        class_names=names,
        labels={split: np.array(values) for split, values in labels.items()},
        read=lambda split, indices: (paths[split][index] for index in indices),
        size=_shared_size(sample),
        channels=3,
        notes=[note] if unused else [],
    )


def _unwrapped(folder: Path) -> Path:
    """Go down through the lone folders that unpacking an archive leaves, as in `train/train/`."""
    while len(inner := _folders(folder)) == 1 and _folders(inner[0]):
        folder = inner[0]
    return folder


def _split_folders(root: Path) -> dict[str, Path]:
    named = [path for path in _folders(root) if path.name.lower() in SPLIT_NAMES]
    splits = {SPLIT_NAMES[path.name.lower()]: path for path in named}
    # A folder `train` without class folders of its own holds pictures of trains.
    if "train" not in splits or len(_folders(_unwrapped(splits["train"]))) < 2:
        return {"train": root}
    if len(splits) < len(named):
        raise ValueError(f"Two of these folders name the same split: {listing(named)}. Keep one.")
    return splits


def _class_folders(parent: Path) -> dict[str, Path]:
    folders = _folders(parent)
    if len(folders) < 2:
        raise ValueError(
            f"'{parent}' must hold a folder of images for each of two or more classes. "
            f"Found: {listing(path.name for path in folders) or 'no folders'}."
        )
    inner = [{path.name for path in _folders(_unwrapped(folder))} for folder in folders]
    split_names = [path for path in folders if path.name.lower() in SPLIT_NAMES]
    if len(split_names) > 1 or len(set.intersection(*inner)) > 1:
        raise ValueError(
            f"The folders in '{parent}' ({listing(path.name for path in folders)}) look like "
            "splits, not classes, by their names or their equal subfolders. Name splits train, "
            "validation and test, with class folders inside. Put a class's images straight into "
            "its folder."
        )
    # macOS and other systems spell the same accented letter with different code points.
    classes = {unicodedata.normalize("NFC", folder.name): folder for folder in folders}
    if twins := set(folders) - set(classes.values()):
        raise ValueError(f"Two folders in '{parent}' are named {listing(twins)}. Merge them.")
    return classes


def _entries(folder: Path) -> list[Path]:
    paths = [
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.lower() not in CLUTTER
    ]
    return sorted(paths, key=lambda path: unicodedata.normalize("NFC", path.name))


def _folders(folder: Path) -> list[Path]:
    return [p for p in _entries(folder) if p.is_dir() and not p.name.startswith(OUTPUT_PREFIX)]


def _files(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        if not path.is_dir():
            yield path
        elif not path.name.startswith(OUTPUT_PREFIX):
            yield from _files(path)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _check_range(paths: list[Path]) -> None:
    """Refuse pixels that use so little of their file's range that 8 bits would lose them."""
    dark = []
    for path in paths:
        with contextlib.suppress(*DECODING_ERRORS):
            if brightest(path) > NEARLY_BLACK:
                return
            dark.append(path)
    if dark:
        raise ValueError(
            f"The images, such as '{dark[0]}', are nearly black: none is above {NEARLY_BLACK} of "
            "255. If they hold 8 to 12 bits in a 16-bit file, scale their pixels to 0..65535."
        )


def _shared_size(paths: list[Path]) -> tuple[int, int] | None:
    """Return the size of the images, if it is only one."""
    sizes = set()
    for path in paths:
        try:
            with open_image(path) as picture:
                turned = picture.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
                turned &= picture.format != "TIFF"  # Pillow gives their size as turned.
                sizes.add(picture.size if turned else picture.size[::-1])
        except DECODING_ERRORS:
            continue  # Decoding names all unreadable images together.
    return sizes.pop() if len(sizes) == 1 else None
