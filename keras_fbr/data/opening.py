"""The places that labelled images come from: folders, archives, tables, arrays and TFDS."""

import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.data.arrays import open_arrays, open_npz
from keras_fbr.data.files import File, list_files, normalize_accents
from keras_fbr.data.folders import Folder, find_classes
from keras_fbr.data.source import Source
from keras_fbr.data.tables import TABLE_SUFFIXES, find_labels
from keras_fbr.data.tfds import open_tfds

DataLike = str | os.PathLike[str] | Mapping[str, np.ndarray]

# name[/config][:version]. A `namespace:name` would fetch and run a third party's code.
TFDS_NAME = re.compile(r"[a-z]\w*(/[\w-]+(\.\d[\w.-]*)?)?(:\d[\d.*]*)?", re.ASCII)


def open_source(data: DataLike, scratch: Path | None = None) -> Source:
    """Find the classes and labels of `data`, without decoding its images."""
    if isinstance(data, Mapping):
        return open_arrays(data)
    if not isinstance(data, str | os.PathLike):
        raise ValueError(
            "`data` must be a path, a TFDS name, or a dict of arrays such as "
            f'{{"x": images, "y": labels}}. Received: {type(data).__name__}'
        )
    path = Path(data).expanduser()
    if holds_files(path):
        return _open_files(path, list_files(path))
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        table = File((normalize_accents(path.name),), str(path), path)
        return _open_files(path, list_files(path.parent), table)
    if path.exists():
        return open_npz(path, scratch)
    if isinstance(data, str) and TFDS_NAME.fullmatch(data):
        return open_tfds(data)
    raise ValueError(f"There is no folder or file '{data}'.")


def holds_files(path: Path) -> bool:
    """Whether this is a folder, or a zip archive of anything but arrays."""
    if path.is_dir() or not zipfile.is_zipfile(path):
        return path.is_dir()
    try:
        with zipfile.ZipFile(path) as archive:
            return not all(name.endswith(".npy") for name in archive.namelist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"The archive '{path}' is damaged: {error}") from error


def _open_files(path: Path, files: list[File], table: File | None = None) -> Source:
    """Class folders come before tables, unless the user named a table."""
    root = Folder(path.name, [file for file in files if file.is_image])
    layout = None if table else find_classes(root)
    notes: list[str] = []
    tables = [file for file in files if file.suffix in TABLE_SUFFIXES]
    if layout is None:
        # A competition's sample of answers has the form of a table of labels.
        real = [file for file in tables if "submission" not in file.parts[-1].lower()]
        layout, notes = find_labels([table] if table else real, root.images)
        files = [file for file in files if file not in tables]
    elif tables:
        notes = [
            f"Classes are the folders. To use '{tables[0].name}' instead, pass it as the data."
        ]
    if "train" not in layout:
        top = root.unwrapped()
        raise ValueError(
            f"Found no labelled training images in '{path}', which holds {len(root.images):,} "
            f"images and these folders of them: {listing(top.folders) or 'none'}. Put the images "
            "of two or more classes in a folder each, inside `train` if there are splits, or add "
            "a CSV file with a column of file names and a column of labels."
        )
    class_names = sorted({name for classes in layout.values() for name in classes})
    numbers = {name: number for number, name in enumerate(class_names)}
    labelled = {
        split: [(file, numbers[name]) for name in sorted(classes) for file in classes[name]]
        for split, classes in layout.items()
    }
    used = {file for pairs in labelled.values() for file, _ in pairs}
    if unused := ["/".join(file.parts) for file in files if file not in used]:
        notes.insert(0, f"Left out, as they are not labelled images: {listing(unused, 3)}.")
    return Source(
        class_names=class_names,
        labels={split: np.array([c for _, c in pairs]) for split, pairs in labelled.items()},
        read=lambda split, indices: (labelled[split][index][0].image for index in indices),
        names={split: [file.name for file, _ in pairs] for split, pairs in labelled.items()},
        notes=notes,
    )
