"""A data set of tensorflow-datasets, by name."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.experiments.sources.source import SPLIT_NAMES, Source

CONNECT_SECONDS, READ_SECONDS = 3, 60


def open_tfds(name: str) -> Source:
    # Google's client libraries would otherwise ask a metadata server where they run.
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    try:
        info = tfds.builder(name).info
    except tfds.core.registered.DatasetNotFoundError:
        raise ValueError(f"There is no folder, file or TFDS data set '{name}'.") from None
    image_key, label_key = (*(info.supervised_keys or ()), None, None)[:2]
    image, label = (dict(info.features).get(str(key)) for key in (image_key, label_key))
    if not (isinstance(image, tfds.features.Image) and isinstance(label, tfds.features.ClassLabel)):
        raise ValueError(
            f"The TFDS data set '{name}' must pair an image with a class label. "
            f"Its features are: {listing(info.features)}."
        )
    loaded, info = _load(name, decoders={image_key: tfds.decode.SkipDecoding()})
    splits = {SPLIT_NAMES[key]: value for key, value in loaded.items() if key in SPLIT_NAMES}
    if "train" not in splits:
        raise ValueError(f"The TFDS data set '{name}' has no train split, only {listing(loaded)}.")
    labels = {
        split: np.concatenate(list(pairs.map(lambda _, y: y).batch(4096).as_numpy_iterator()))
        for split, pairs in splits.items()
    }

    def read(split: str, indices: np.ndarray) -> Iterator[bytes]:
        wanted = set(indices.tolist())
        batches = splits[split].take(max(wanted) + 1).batch(64).as_numpy_iterator()
        encoded = (image for images, _ in batches for image in images)
        return (image for index, image in enumerate(encoded) if index in wanted)

    height, width, channels = image.shape
    return Source(
        class_names=info.features[label_key].names,
        # Some test splits keep their labels secret, as -1.
        labels={split: y for split, y in labels.items() if split == "train" or y.min() >= 0},
        read=read,
        size=(height, width) if height and width else None,
        channels=1 if channels == 1 else 3,
    )


def _load(name: str, decoders: dict[Any, Any]) -> tuple[dict[str, Any], Any]:
    """Call `tfds.load`, which with no network retries for minutes and has no setting for it."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    open_url = functools.partial(downloader._open_url, timeout=(CONNECT_SECONDS, READ_SECONDS))
    patches = contextlib.ExitStack()
    patches.enter_context(mock.patch.multiple(downloader, MAX_RETRIES=1, _open_url=open_url))
    retry_log = logging.getLogger("urllib3.connectionpool")
    patches.enter_context(mock.patch.object(retry_log, "disabled", True))
    try:
        result = tfds.load(name, as_supervised=True, with_info=True, decoders=decoders)
    except (OSError, tfds.download.DownloadError) as error:
        # The patches stay: downloads that are still queued would hold up the program's exit.
        request = getattr(error, "request", None)
        cause = f"{type(error).__name__} at {request.url}" if request else error
        raise OSError(
            f"Could not download the TFDS data set '{name}' ({cause}). Check the network, or pass "
            "a folder or an .npz file."
        ) from error
    except (AssertionError, ImportError) as error:
        raise ValueError(f"TFDS needs your help to prepare '{name}': {error}") from error
    patches.close()
    return result
