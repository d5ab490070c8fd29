"""A sample of the training input, from any of the forms that `fit` takes."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_fbr.arguments import shape_fits
from keras_fbr.internals import all_layers

MOST_IMAGES, MOST_VALUES = 256, 2**24
BATCH_SIZE, SMALL_BATCH_SIZE = 8, 4


@dataclasses.dataclass
class Sample:
    """Some of the training images.

    Attributes:
        batches: Arrays, or lists or dicts of them, as the model takes them.
        small_batch: The most varied images, for runs through the whole model.
        total: The size of the whole set, if that is known.
    """

    batches: list[Any]
    small_batch: Any
    total: int | None


def read_sample(model: keras.Model, images: Any) -> Sample:
    total: int | None
    if isinstance(images, keras.utils.PyDataset) or hasattr(images, "as_numpy_iterator"):
        batches, total = _from_batches(images)
    else:
        batches, total = _from_arrays(model, images)
    for batch in batches:
        _check_batch(model, batch)
    small_batch = _most_varied(batches, _fixed_batch_size(model) or SMALL_BATCH_SIZE)
    return Sample(batches, small_batch, total)


def _fixed_batch_size(model: keras.Model) -> int | None:
    inputs = getattr(model, "inputs", None)
    # A Sequential model records the size of the batch that built it, but needs none.
    takes_any_size = isinstance(model, keras.Sequential) and not any(
        getattr(layer, "stateful", False) for layer in all_layers(model)
    )
    return inputs[0].shape[0] if inputs and not takes_any_size else None


def _most_varied(batches: list[Any], count: int) -> Any:
    """Return one batch of the images with most distinct values. Blank ones would show nothing."""
    examples = [
        parts for batch in batches for parts in zip(*keras.tree.flatten(batch), strict=True)
    ]
    examples.sort(key=lambda parts: -sum(len(np.unique(part)) for part in parts))
    alike = [x for x in examples if list(map(np.shape, x)) == list(map(np.shape, examples[0]))]
    return keras.tree.pack_sequence_as(
        batches[0], list(map(np.stack, zip(*alike[:count], strict=True)))
    )


def _from_arrays(model: keras.Model, images: Any) -> tuple[list[Any], int]:
    arrays = keras.tree.flatten(images)
    if not arrays or not all(getattr(array, "shape", ()) for array in arrays):
        raise ValueError(
            "`images` must be an array, a list or dict of arrays for a model of several inputs, "
            f"a `tf.data.Dataset` or a `PyDataset`. Received: {type(images).__name__}"
        )
    total = min(len(array) for array in arrays)
    _check_not_empty(total)
    size = _fixed_batch_size(model) or BATCH_SIZE
    count = _images_to_read(keras.tree.map_structure(lambda array: array[:1], images))
    chosen = _evenly_spaced(total, math.ceil(count / size) * size)

    def batch(indices: list[int]) -> Any:
        return keras.tree.map_structure(
            lambda array: np.stack([_as_array(array[index]) for index in indices]), images
        )

    return [batch(chosen[start : start + size]) for start in range(0, len(chosen), size)], total


def _from_batches(dataset: Any) -> tuple[list[Any], int | None]:
    is_indexed = isinstance(dataset, keras.utils.PyDataset)
    length = dataset.num_batches if is_indexed else int(dataset.cardinality())
    _check_not_empty(length)
    items: Iterator[Any] = (
        map(dataset.__getitem__, itertools.count()) if is_indexed else iter(dataset)
    )
    first = [_inputs(item) for item in itertools.islice(items, 1)]
    _check_not_empty(len(first) and _batch_size(first[0]))
    size = _batch_size(first[0])
    wanted = math.ceil(_images_to_read(first[0]) / size)
    if is_indexed and length:  # Spread out, since the images may be sorted by class.
        items = map(dataset.__getitem__, _evenly_spaced(length, wanted)[1:])
    batches = first + [_inputs(item) for item in itertools.islice(items, wanted - 1)]
    if len(batches) < wanted:
        return batches, sum(map(_batch_size, batches))
    return batches, length * size if length and length > 0 else None


def _inputs(item: Any) -> Any:
    return keras.tree.map_structure(_as_array, keras.utils.unpack_x_y_sample_weight(item)[0])


def _as_array(values: Any) -> np.ndarray:
    return keras.ops.convert_to_numpy(values) if keras.ops.is_tensor(values) else np.asarray(values)


def _batch_size(batch: Any) -> int:
    return len(np.atleast_1d(keras.tree.flatten(batch)[0]))


def _images_to_read(batch: Any) -> int:
    """Return the size of a sample of such images, which is smaller if they are large."""
    values = sum(np.prod(tuple(array.shape[1:])) for array in keras.tree.flatten(batch))
    return int(np.clip(MOST_VALUES // max(values, 1), 2, MOST_IMAGES))


def _evenly_spaced(total: int, count: int) -> list[int]:
    return np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist()


def _check_not_empty(count: int | None) -> None:
    if count == 0:
        raise ValueError("`images` must hold at least one image. Received: none")


def _check_batch(model: keras.Model, batch: Any) -> None:
    arrays = keras.tree.flatten(batch)
    if not all(array.dtype.kind != "f" or np.isfinite(array).all() for array in arrays):
        raise ValueError("`images` must be finite. Received: an image with a NaN or infinity")
    expected = [x.shape for x in getattr(model, "inputs", None) or []]
    shapes = [array.shape for array in arrays]
    # Keras matches a dict by name, ignores its spare entries, and has its own message for it.
    if not expected or isinstance(batch, dict):
        return
    if len(shapes) != len(expected) or not all(map(_fits, shapes, expected, strict=True)):
        raise ValueError(
            f"`images` must be batches of shape {', '.join(map(str, expected))}, as "
            f"'{model.name}' takes them. Received: {', '.join(map(str, shapes))}"
        )


def _fits(shape: tuple[int, ...], expected: tuple[int | None, ...]) -> bool:
    if len(shape) == len(expected) - 1 and expected[-1] == 1:
        shape = (*shape, 1)  # Keras adds a last axis of one channel itself.
    return shape_fits(shape, (None, *expected[1:]))
