"""Describe a comparison closely enough that no change goes unnoticed on resuming.

Models, arms and recipes are functions, so we record what they make rather than their names.
"""

import hashlib
import inspect
import json
import numbers
import re
import types
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_fbr.experiments.data import Data
from keras_fbr.experiments.recipe import Recipe
from keras_fbr.experiments.training import training_batches
from keras_fbr.internals import all_layers
from keras_fbr.prior.conversion import slow_norms

# Keras numbers its automatic names, and so they differ between two builds of one model.
NAME_NUMBER = re.compile(r'_\d+(?=")|"shared_object_id": \d+')
LAMBDA = "__lambda__"  # The class name under which Keras stores a function's code.


def describe_data(data: Data) -> dict[str, Any]:
    return {
        "input_shape": data.input_shape,
        "class_names": data.class_names,
        "train": len(data.train),
        "validation": len(data.validation),
        "test": len(data.test),
        "digest": data.digest[:16],
    }


def describe_model(model: keras.Model) -> dict[str, Any]:
    # The config of a custom layer leaves out the layers inside it.
    parts = json.dumps([_configuration(layer) for layer in all_layers(model)], default=str)
    # A lambda's code holds its file and line. What it computes shows in `describe_outputs`.
    config = json.loads(parts, object_hook=lambda part: None if LAMBDA in part.values() else part)
    return {
        "parameters": model.count_params(),
        "configs": _digest([NAME_NUMBER.sub("", json.dumps(config)).encode()]),
        "slow_norms": bool(slow_norms(model)),
        "penalty": f"{sum(keras.ops.convert_to_numpy(loss) for loss in model.losses):.4g}",
        "weights": _digest(weight.tobytes() for weight in model.get_weights()),
    }


def describe_outputs(model: keras.Model, data: Data) -> list[str]:
    """Notice a change to a custom `call`, which shows in neither weights nor configs."""
    logits = keras.ops.cast(model(data.train.batch(slice(1))[0]), "float32")
    return [f"{value:.3g}" for value in keras.ops.convert_to_numpy(logits)[0, :4]]


def describe_callbacks(callbacks: list[keras.callbacks.Callback]) -> str:
    parts = [(type(callback).__name__, _plain(vars(callback))) for callback in callbacks]
    return _digest([repr(parts).encode()])


def loads_safely(model: keras.Model) -> bool:
    """Whether a `.keras` file can hold the model, and load without running stored code."""
    config = _configuration(model)
    return bool(config) and LAMBDA not in json.dumps(config, default=str)


def _plain(value: Any, depth: int = 6) -> Any:
    """Return the numbers, text and code in a value, without addresses, files or line numbers."""
    if isinstance(value, numbers.Number | str | bytes | None):
        return value
    if isinstance(value, types.FunctionType):
        value = [value.__code__, value.__defaults__, inspect.getclosurevars(value).nonlocals]
    elif isinstance(value, types.CodeType):
        value = [value.co_code, value.co_consts, value.co_names]
    elif isinstance(value, dict):
        value = list(value.values())
    if depth and isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    return type(value).__name__


def _configuration(layer: keras.Layer) -> dict[str, Any] | None:
    """Return what a `.keras` file would hold, or `None` if the class lacks a `get_config`."""
    try:
        return keras.saving.serialize_keras_object(layer)
    except NotImplementedError:
        return None


def describe_recipe(recipe: Recipe, data: Data, epochs: int) -> dict[str, Any]:
    rate = recipe.rate(len(data.train), epochs)
    steps = np.linspace(0, recipe.steps_per_epoch(len(data.train)) * epochs - 1, 20).astype(int)
    optimizer = recipe.optimizer(recipe.learning_rate)
    images, labels = next(training_batches(data.train, recipe, seed=0))
    if np.shape(images) != (expected := (len(labels), *data.input_shape)):
        raise ValueError(f"`augment` must keep the shape {expected}. Received: {np.shape(images)}")
    return {
        "optimizer": optimizer.get_config() | {"name": type(optimizer).__name__},
        "rates": [f"{float(rate(step) if callable(rate) else rate):.3g}" for step in steps],
        "batch_size": recipe.batch_size,
        "validate_every": recipe.validate_every,
        "stop_at": recipe.stop_at,
        "first_batch": _digest([np.asarray(images).tobytes()]),
    }


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]
