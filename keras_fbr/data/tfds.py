"""A data set of tensorflow-datasets, by name."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_fbr.arguments import listing
from keras_fbr.data.source import SPLIT_WORDS, Source

RETRY_LOG = logging.getLogger("urllib3.connectionpool")
RETRIES = 2


def open_tfds(name: str) -> Source:
    builder = _prepared(name)
    features, image_key, label_key = builder.info.features, *_keys(name, builder.info)
    splits = {SPLIT_WORDS[key]: key for key in builder.info.splits if key in SPLIT_WORDS}
    if "train" not in splits:
        found = listing(builder.info.splits)
        raise ValueError(f"The TFDS data set '{name}' has no train split, only {found}.")

    def read(split: str, indices: np.ndarray) -> Iterator[Any]:
        wanted = set(indices.tolist())
        images = _values(builder, splits[split], image_key, image_key)
        rows = zip(range(max(wanted, default=-1) + 1), images, strict=False)
        return (image for index, image in rows if index in wanted)

    labels = {
        split: np.fromiter(_values(builder, key, label_key, image_key), int)
        for split, key in splits.items()
    }
    channels = 1 if features[image_key].shape[-1] == 1 else 3
    return Source(features[label_key].names, labels, read, channels=channels)


def _keys(name: str, info: Any) -> tuple[str, str]:
    """Return the keys of the image and the label. Among several, prefer the supervised ones."""
    import tensorflow_datasets as tfds

    keys = []
    for kind, usual in [(tfds.features.Image, "image"), (tfds.features.ClassLabel, "label")]:
        found = [key for key, feature in dict(info.features).items() if isinstance(feature, kind)]
        preferred = [key for key in (*(info.supervised_keys or ()), usual) if key in found]
        if not preferred and len(found) != 1:
            raise ValueError(
                f"The TFDS data set '{name}' must pair one image with one class label. "
                f"Its features are: {listing(info.features)}."
            )
        keys.append((preferred or found)[0])
    return keys[0], keys[1]


def _values(builder: Any, split: str, key: str, image_key: str) -> Iterator[Any]:
    """Yield one feature of each example. Images stay encoded, unless TFDS packed floats in them."""
    import tensorflow_datasets as tfds

    is_encoded = key != image_key or builder.info.features[key].np_dtype != np.float32
    decoders = {image_key: tfds.decode.SkipDecoding()} if is_encoded else None
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        return (example[key] for example in builder.as_data_source(split, decoders=decoders))
    values = builder.as_dataset(split, decoders=decoders).map(lambda example: example[key])
    batches = values.batch(256 if is_encoded else 1).as_numpy_iterator()
    return (value for batch in batches for value in batch)


def _prepared(name: str) -> Any:
    # Google's client libraries would otherwise ask a metadata server where they run.
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name)
    except tfds.core.registered.DatasetNotFoundError:
        raise ValueError(f"There is no folder, file or TFDS data set '{name}'.") from None
    except Exception as error:  # TFDS has no common class for its errors.
        raise ValueError(f"TFDS cannot open '{name}': {_first_line(error)}") from error
    _keys(name, builder.info)  # Before a long download.
    RETRY_LOG.addFilter(_give_up_early)
    try:
        builder.download_and_prepare()
    except (OSError, tfds.download.DownloadError) as error:
        # The filter stays: downloads that are still queued would hold up the program's exit.
        raise OSError(
            f"Could not download the TFDS data set '{name}' ({_first_line(error)}). Check the "
            "network, or pass a folder or an .npz file."
        ) from error
    except Exception as error:
        raise ValueError(f"TFDS cannot prepare '{name}': {_first_line(error)}") from error
    RETRY_LOG.removeFilter(_give_up_early)
    return builder


def _give_up_early(record: logging.LogRecord) -> bool:
    """Without a network, TFDS retries for minutes. Only a filter on the log can stop it sooner."""
    is_retry = str(record.msg).startswith("Retrying") and "ThreadPool" in str(record.threadName)
    if is_retry and isinstance(record.args, tuple):
        retries, cause, *_ = record.args
        if len(getattr(retries, "history", ())) > RETRIES:
            raise ConnectionError(cause)
    return not is_retry


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
