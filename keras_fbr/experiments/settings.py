"""Describe a comparison closely enough that no change goes unnoticed on resuming.

Models, arms and recipes are functions, so we record what they make rather than their names.
"""

import hashlib
import inspect
import json
import numbers
import re
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_fbr.callbacks import StrengthScheduler
from keras_fbr.data import Data
from keras_fbr.internals import all_layers
from keras_fbr.prior.conversion import slow_norms
from keras_fbr.runs.recipe import Recipe
from keras_fbr.runs.store import FORMAT_VERSION, SETTINGS, Store, as_stored

ARMS = "model or arms"  # The key is worded for the message that says what has changed.
# Keras numbers its automatic names, and so they differ between two builds of one model.
NAME_NUMBER = re.compile(r'_\d+(?=")|"shared_object_id": \d+')
LAMBDA = "__lambda__"  # The class name under which Keras stores a function's code.


def claim(store: Store, settings: dict[str, Any]) -> None:
    """Check the settings against those of the runs in the folder. Arms and seeds may be added."""
    wanted = as_stored({"format_version": FORMAT_VERSION} | settings)
    stored = store.json(SETTINGS, lambda: wanted)
    old, new = ({arm["name"]: arm for arm in x.get(ARMS, [])} for x in (stored, wanted))
    seeds = max(stored.get("seeds", 0), wanted["seeds"])
    added = [arm for name, arm in new.items() if name not in old]
    extended = stored | {"seeds": seeds, ARMS: [*old.values(), *added]}
    will_train = extended != stored or not store.has("results.json")
    compared = {
        name: _comparable(old[name], new[name], will_train) for name in old.keys() & new.keys()
    }
    # A folder of 0.1.0 has no range: its pixels all have 8 bits.
    data = {"pixel_range": None} | stored["data"] if ARMS in stored else None
    store.check(
        stored | {"data": data, "seeds": wanted["seeds"], ARMS: compared},
        wanted | {ARMS: {name: new[name] for name in compared}},
    )
    if extended != stored:
        store.write_json(SETTINGS, extended)


def _comparable(old: dict[str, Any], new: dict[str, Any], will_train: bool) -> dict[str, Any]:
    """Return a stored arm's description, without the parts that 0.1.0 wrote in another form.

    That version also lowered batch norm's momentum. Where that matters, its description is returned
    whole and so is refused, which keeps its runs from being mixed with new ones.
    """
    if "layers" not in old or (will_train and new["slow_norms"]):
        return old
    renewed = {key: new[key] for key in ("configs", "slow_norms", "callbacks")}
    return {key: value for key, value in old.items() if key != "layers"} | renewed


def describe_data(data: Data) -> dict[str, Any]:
    return {
        "input_shape": data.input_shape,
        "class_names": data.class_names,
        "train": len(data.train),
        "validation": len(data.validation),
        "test": len(data.test),
        "digest": data.digest[:16],
        "pixel_range": None if data.rule.dtype == "uint8" else data.rule.range,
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


def describe_callbacks(callbacks: list[keras.callbacks.Callback], epochs: int) -> str:
    parts = [
        (type(callback).__name__, _callback_values(callback, epochs)) for callback in callbacks
    ]
    return _digest([repr(parts).encode()])


def _callback_values(callback: keras.callbacks.Callback, epochs: int) -> list[Any]:
    """Return a callback's plain attributes, and the values that its schedules will give."""
    values: list[Any] = [x for x in vars(callback).values() if isinstance(x, numbers.Number | str)]
    if isinstance(callback, keras.callbacks.LearningRateScheduler):
        schedule = callback.schedule
        arguments = [1.0] * (len(inspect.signature(schedule).parameters) > 1)
        values += [float(schedule(epoch, *arguments)) for epoch in range(epochs)]
    if isinstance(callback, StrengthScheduler):
        for name, schedule in callback.schedules.items():
            values += [name, *(float(schedule(epoch, 1.0)) for epoch in range(epochs))]
    return values


def loads_safely(model: keras.Model) -> bool:
    """Whether a `.keras` file can hold the model, and load without running stored code."""
    config = _configuration(model)
    return bool(config) and LAMBDA not in json.dumps(config, default=str)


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
    rng, count = np.random.default_rng(0), len(data.train)
    rows, *_ = np.array_split(rng.permutation(count), recipe.steps_per_pass(count))
    images, labels = data.train.batch(rows)
    images = recipe.augment(images, rng) if recipe.augment else images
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
