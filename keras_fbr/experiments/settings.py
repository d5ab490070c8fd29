"""Describe a comparison closely enough that no change goes unnoticed on resuming.

Models, arms and recipes are functions, so we record what they make rather than their names.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_fbr.experiments.data import Data
from keras_fbr.experiments.recipe import Recipe
from keras_fbr.experiments.training import training_batches

# Keras numbers its automatic names, and so they differ between two builds of one model.
NAME_NUMBER = re.compile(r'_\d+(?=")|"shared_object_id": \d+')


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
    parts = configuration(model) or [configuration(layer) for layer in model._flatten_layers()]
    config = json.dumps(parts, default=str)
    return {
        "parameters": model.count_params(),
        "layers": _digest([NAME_NUMBER.sub("", config).encode()]),
        "weights": _digest(weight.tobytes() for weight in model.get_weights()),
    }


def describe_outputs(model: keras.Model, data: Data) -> list[str]:
    """Notice a change to a custom `call`, which shows in neither weights nor configs."""
    logits = keras.ops.cast(model(data.train.batch(slice(1))[0]), "float32")
    return [f"{value:.3g}" for value in keras.ops.convert_to_numpy(logits)[0, :4]]


def configuration(layer: keras.Layer) -> dict[str, Any] | None:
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
