"""Find the splits and classes in a tree of folders."""

import collections
import functools
import re
from dataclasses import dataclass
from typing import Any

from keras_fbr.arguments import listing
from keras_fbr.data.files import File
from keras_fbr.data.source import SPLIT_WORDS, split_named

# For each split, the images of each class.
Layout = dict[str, dict[str, list[File]]]

DATE = re.compile(r"(?<!\d)(19|20)\d\d")


@dataclass(frozen=True)
class Folder:
    """A folder that holds images, `depth` levels below the root. `images` has all below it."""

    name: str
    images: list[File]
    depth: int = 0

    @functools.cached_property
    def folders(self) -> dict[str, Folder]:
        groups = collections.defaultdict(list)
        for image in self.images:
            if len(image.parts) > self.depth + 1:
                groups[image.parts[self.depth]].append(image)
        return {name: Folder(name, images, self.depth + 1) for name, images in groups.items()}

    def unwrapped(self) -> Folder:
        """Go down through the lone folders that unpacking leaves, as in `train/train/`."""
        inner = list(self.folders.values())
        return inner[0].unwrapped() if len(inner) == 1 and inner[0].folders else self

    @property
    def inner_names(self) -> set[str]:
        return set(self.unwrapped().folders)

    @property
    def folders_without_copies(self) -> list[Folder]:
        """Leave out a copy of the data, a folder that holds most of its siblings' names."""
        names, most = self.folders.keys(), max(2, len(self.folders) / 2)
        return [x for x in self.folders.values() if len(names & (x.inner_names - {x.name})) < most]

    @property
    def is_mostly_flat(self) -> bool:
        return 2 * sum(len(x.parts) == self.depth + 1 for x in self.images) >= len(self.images)


def find_classes(root: Folder) -> Layout | None:
    """Return the layout, or `None` if the training images are not in class folders."""
    top, splits = root.unwrapped(), collections.defaultdict(list)
    for folder in (folders := top.folders_without_copies):
        splits[split_named(folder.name)].append(folder)
    others, has_held_out = splits.pop(None, []), bool(splits.keys() - {"train"})
    # Beside a test split, a lone folder of class folders is the training split by any name.
    candidates = splits.get("train", others if has_held_out and len(others) == 1 else [])
    trains = [folder for folder in candidates if len(folder.inner_names) > 1]
    if trains and (has_held_out or not others):
        return _with_held_out(_choose_one(trains).unwrapped(), splits)
    if len(folders) < 2 or ("train" in splits and has_held_out and len(others) < 2):
        return None
    if not top.depth or split_named(top.name) != "train":
        _check_unambiguous(folders, bool(trains))
    return {"train": {folder.name: folder.images for folder in folders}}


def _with_held_out(train: Folder, splits: dict[Any, list[Folder]]) -> Layout:
    """Add the held-out splits. One without a folder that is named like a class has no labels."""
    layout = {"train": {folder.name: folder.images for folder in train.folders_without_copies}}
    spellings = {name.casefold(): name for name in train.folders}
    for split in ("validation", "test"):
        labelled = [x for x in splits.get(split, []) if _class_level(x, spellings)]
        if labelled:
            layout[split] = collections.defaultdict(list)
            for name, folder in _class_level(_choose_one(labelled), spellings).items():
                known = name if name in train.folders else spellings.get(name.casefold(), name)
                layout[split][known] += folder.images
    return layout


def _class_level(folder: Folder, classes: dict[str, str]) -> dict[str, Folder]:
    inner = folder.folders
    deeper = _class_level(next(iter(inner.values())), classes) if len(inner) == 1 else {}
    return deeper or (inner if any(name.casefold() in classes for name in inner) else {})


def _choose_one(folders: list[Folder]) -> Folder:
    plain = [folder for folder in folders if folder.name.lower() in SPLIT_WORDS]
    if len(folders) > 1 and len(plain) != 1:
        names = listing(folder.name for folder in folders)
        raise ValueError(f"These folders name the same split: {names}. Keep one, or merge them.")
    return (plain or folders)[0]


def _check_unambiguous(folders: list[Folder], has_train: bool) -> None:
    """Refuse folders that could be splits, as when they share subfolders that are not dates."""
    shared = set.intersection(*(folder.inner_names for folder in folders))
    undated = [name for name in shared if not DATE.search(name)]
    is_nested = len(undated) > 1 and not any(folder.is_mostly_flat for folder in folders)
    has_held_out = any(SPLIT_WORDS.get(x.name.lower(), "train") != "train" for x in folders)
    if is_nested or has_held_out or (has_train and (undated or not shared)):
        raise ValueError(
            f"The folders {listing(folder.name for folder in folders)} could be classes, or "
            "splits. Put the class folders to train on inside a folder named `train`, and any "
            "held-out ones inside `validation` or `test`."
        )
