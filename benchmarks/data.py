"""`load_data`, with the two options that only benchmarks need."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_fbr.data import Data, load_data
from keras_fbr.data.opening import DataLike, open_source
from keras_fbr.data.splits import three_ways


def load(
    data: DataLike,
    most_classes: int | None = None,
    validation_images: int | None = None,
    scratch: Path | None = None,
    **options: Any,
) -> Data:
    source = open_source(data, scratch)
    if most_classes and most_classes < (count := len(source.class_names)):
        # Evenly spaced, since neighbours in order are often alike.
        source = source.with_classes(np.arange(most_classes) * count // most_classes)
    if validation_images:
        options["split"] = partial(three_ways, bounds=(validation_images, validation_images))
    return load_data(source, scratch=scratch, **options)
