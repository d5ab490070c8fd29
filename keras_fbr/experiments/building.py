"""Build each arm's model from the same starting weights, and check the user's function."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_fbr.data.loading import Data, Pixels
from keras_fbr.freshness import initializer_slots
from keras_fbr.runs.training import check_channels_last

ModelFunction = Callable[..., keras.Model]


def offers_gid(function: ModelFunction) -> bool:
    return "gid" in inspect.signature(function).parameters


@dataclasses.dataclass(frozen=True)
class ModelMaker:
    """The `new_model` that an arm is given. It calls the user's function with a run's seed."""

    function: ModelFunction
    data: Data
    seed: int

    @property
    def images(self) -> Pixels:
        return self.data.train.pixels

    def __call__(self, /, **options: Any) -> keras.Model:
        """With `options`, the layers that the plain model also has start from its weights."""
        keras.utils.set_random_seed(self.seed)
        shape, classes = self.data.input_shape, len(self.data.class_names)
        defaults = {"gid": False} if offers_gid(self.function) else {}
        model = self.function(shape, classes, **defaults | options)
        if not isinstance(model, keras.Model):
            raise ValueError(f"`model` must return a Keras model. Received: {model!r}")
        if not model.built:
            model(np.zeros((1, *shape), "float32"))
        if options:
            _copy_shared_weights(self(), model)
        return model


def check_function(function: ModelFunction, data: Data) -> None:
    """Refuse a model function that would silently spoil the comparison."""
    check_channels_last("compare")
    new_model = ModelMaker(function, data, seed=0)
    model, second = new_model(), new_model()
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
    sources, targets = source.weights, target.weights
    slots = initializer_slots(source) | initializer_slots(target)
    for i, j, length in matcher.get_matching_blocks():
        for old, new in zip(sources[i : i + length], targets[j : j + length], strict=True):
            new.assign(old)
            # A weight that differs from its initializer's draw would be taken for a trained one.
            if id(old) in slots and id(new) in slots:
                setattr(*slots[id(new)], getattr(*slots[id(old)]))
