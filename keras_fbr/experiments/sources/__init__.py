"""The places that labelled images come from: folders, arrays and TFDS."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from keras_fbr.experiments.sources.arrays import open_arrays, open_npz
from keras_fbr.experiments.sources.folder import open_folder
from keras_fbr.experiments.sources.source import Source
from keras_fbr.experiments.sources.tfds import open_tfds

DataLike = str | os.PathLike[str] | Mapping[str, np.ndarray]

# name[/config][:version]. A `namespace:name` would fetch and run a third party's code.
TFDS_NAME = re.compile(r"[a-z]\w*(/[\w.-]+)?(:\d[\d.*]*)?(?<!\.npz)", re.ASCII)


def open_source(data: DataLike, scratch: Path | None = None) -> Source:
    """Find the classes and labels of `data`, without decoding its images."""
    if isinstance(data, Mapping):
        return open_arrays(data)
    path = Path(data).expanduser()
    if path.is_dir():
        return open_folder(path)
    if path.exists():
        return open_npz(path, scratch)
    if isinstance(data, str) and TFDS_NAME.fullmatch(data):
        return open_tfds(data)
    raise ValueError(f"There is no folder or file '{data}'.")
