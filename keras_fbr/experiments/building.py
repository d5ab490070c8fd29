"""Build each arm's model from the same starting weights, and check the user's function."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_fbr.data.loading import Data, Pixels
from keras_fbr.experiments.arms import Arm
from keras_fbr.freshness import initializer_slots
from keras_fbr.runs.training import check_channels_last

ModelFunction = Callable[..., keras.Model]


def offers_gid(function: ModelFunction) -> bool:
    return "gid" in inspect.signature(function).parameters


@dataclasses.dataclass(frozen=True)
class Maker:
    """The `new_model` that an arm is given."""

    function: ModelFunction
    data: Data
    seed: int

    @property
    def images(self) -> Pixels:
        return self.data.train.pixels

    def __call__(self, **options: Any) -> keras.Model:
        return new_model(self.function, self.data, self.seed, **options)


def build(
    function: ModelFunction, data: Data, arm: Arm, strength: float | None, seed: int
) -> keras.Model:
    return arm.build(Maker(function, data, seed), strength)


def new_model(function: ModelFunction, data: Data, seed: int, /, **options: Any) -> keras.Model:
    """Call the user's function. With `options`, layers that the plain model has start as there."""
    keras.utils.set_random_seed(seed)
    defaults = {"gid": False} if offers_gid(function) else {}
    model = function(data.input_shape, len(data.class_names), **defaults | options)
    if not isinstance(model, keras.Model):
        raise ValueError(f"`model` must return a Keras model. Received: {model!r}")
    if not model.built:
        model(np.zeros((1, *data.input_shape), "float32"))
    if options:
        _copy_shared_weights(new_model(function, data, seed), model)
    return model


def check_function(function: ModelFunction, data: Data) -> None:
    """Refuse a model function that would silently spoil the comparison."""
    check_channels_last("compare")
    model, second = new_model(function, data, 0), new_model(function, data, 0)
    if {id(weight) for weight in model.trainable_weights} & set(map(id, second.weights)):
        raise ValueError(
            "`model` returned the same trainable layers twice, so each run would go on from the "
            "last. Create or load every layer inside the function."
        )
    images, _ = data.train.batch(slice(2))
    outputs = model(images)
    expected = (len(images), len(data.class_names))
    if (shape := getattr(outputs, "shape", type(outputs))) != expected:
        raise ValueError(f"`model` must give logits of shape {expected}. Received: {shape}")
    values = keras.ops.convert_to_numpy(keras.ops.cast(outputs, "float32"))
    if (values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=5e-3):
        raise ValueError("`model` must give logits, but gives probabilities. Remove its softmax.")


def _copy_shared_weights(source: keras.Model, target: keras.Model) -> None:
    """Pair weights by order, kind and shape: automatic layer names differ from build to build."""
    keys = [[(w.name, tuple(w.shape)) for w in model.weights] for model in (source, target)]
    matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=False)
    theirs, ours = source.weights, target.weights
    slots = initializer_slots(source) | initializer_slots(target)
    for i, j, length in matcher.get_matching_blocks():
        for old, new in zip(theirs[i : i + length], ours[j : j + length], strict=True):
            new.assign(old)
            if id(old) in slots and id(new) in slots:  # Or the weight would pass for trained.
                setattr(*slots[id(new)], getattr(*slots[id(old)]))
