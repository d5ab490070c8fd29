"""Find the splits and classes in a tree of folders."""

import collections
import functools
import re
from dataclasses import dataclass

from keras_fbr.arguments import listing
from keras_fbr.data.files import File
from keras_fbr.data.source import SPLIT_WORDS, split_named

# For each split, the images of each class.
Layout = dict[str, dict[str, list[File]]]

DATE = re.compile(r"(?<!\d)(19|20)\d\d")
AS_CLASSES = "If they are classes, move them all into a new folder named `train`."


@dataclass(frozen=True)
class Folder:
    """A folder that holds images, `depth` levels below the root. `images` has all below it."""

    name: str
    images: list[File]
    depth: int = 0

    @functools.cached_property
    def folders(self) -> dict[str, "Folder"]:
        groups = collections.defaultdict(list)
        for image in self.images:
            if len(image.parts) > self.depth + 1:
                groups[image.parts[self.depth]].append(image)
        return {name: Folder(name, images, self.depth + 1) for name, images in groups.items()}

    def unwrapped(self) -> "Folder":
        """Go down through the lone folders that unpacking leaves, as in `train/train/`."""
        inner = list(self.folders.values())
        return inner[0].unwrapped() if len(inner) == 1 and inner[0].folders else self

    @property
    def inner_names(self) -> set[str]:
        return set(self.unwrapped().folders)

    @property
    def has_loose_images(self) -> bool:
        return any(len(image.parts) == self.depth + 1 for image in self.images)


def find_classes(root: Folder) -> Layout | None:
    """Return the layout, or `None` if the training images are not in class folders."""
    top = root.unwrapped()
    names = set(top.folders)
    if top.depth and split_named(top.name) == "train" and not _named_splits(top).get("train"):
        return _with_held_out(top, {}) if len(names) > 1 else None
    # A folder that holds its siblings' names again is a copy of the data.
    folders = [x for x in top.folders.values() if len(x.inner_names & (names - {x.name})) < 2]
    if len(folders) < 2 and not _named_splits(top).get("train"):
        return None
    splits = _named_splits(Folder(top.name, [i for x in folders for i in x.images], top.depth))
    others = [folder for folder in folders if not split_named(folder.name)]
    trains = [folder for folder in splits.pop("train", []) if len(folder.inner_names) > 1]
    if trains and (splits or not others):
        return _with_held_out(_only(trains).unwrapped(), splits)
    if not others:
        return None
    _check_unambiguous(folders, bool(trains))
    return {"train": {folder.name: folder.images for folder in folders}}


def _named_splits(parent: Folder) -> dict[str, list[Folder]]:
    splits = collections.defaultdict(list)
    for name, folder in parent.folders.items():
        if split := split_named(name):
            splits[split].append(folder)
    return splits


def _with_held_out(train: Folder, splits: dict[str, list[Folder]]) -> Layout:
    """A held-out folder with no folder named like a class has no labels, and is left out."""
    layout = {"train": {name: folder.images for name, folder in train.folders.items()}}
    spellings = {name.casefold(): name for name in train.folders}
    for split in ("validation", "test"):
        labelled = [x for x in splits.get(split, []) if _class_level(x, spellings)]
        if labelled:
            layout[split] = collections.defaultdict(list)
            for name, folder in _class_level(_only(labelled), spellings).items():
                known = name if name in train.folders else spellings.get(name.casefold(), name)
                layout[split][known] += folder.images
    return layout


def _class_level(folder: Folder, classes: dict[str, str]) -> dict[str, Folder]:
    inner = folder.folders
    deeper = _class_level(*inner.values(), classes) if len(inner) == 1 else {}
    return deeper or (inner if any(name.casefold() in classes for name in inner) else {})


def _only(folders: list[Folder]) -> Folder:
    plain = [folder for folder in folders if folder.name.lower() in SPLIT_WORDS]
    if len(folders) > 1 and len(plain) != 1:
        names = listing(folder.name for folder in folders)
        raise ValueError(f"These folders name the same split: {names}. Keep one, or merge them.")
    return (plain or folders)[0]


def _check_unambiguous(folders: list[Folder], has_train: bool) -> None:
    """Equal subfolders may be classes within splits. Dates, as in `cat/2023`, are not."""
    shared = set.intersection(*(folder.inner_names for folder in folders))
    undated = [name for name in shared if not DATE.search(name)]
    if any(folder.has_loose_images for folder in folders) and not has_train:
        return
    if len(undated) > 1 or (has_train and not (shared and not undated)):
        raise ValueError(
            f"The folders {listing(folder.name for folder in folders)} could be classes, or "
            f"splits with class folders inside. {AS_CLASSES} If they are splits, name them "
            "train, validation and test."
        )
