"""Copies of a model, with weights of their own and some layers changed."""

import inspect
import tempfile
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_fbr.arguments import shape_fits
from keras_fbr.internals import all_layers, is_keras_own, lambda_output_shape

Copy = Callable[[keras.Layer], keras.Layer]


def check_built(model: keras.Model) -> None:
    if not isinstance(model, keras.Model) or not model.built:
        raise ValueError(
            "`model` must be a built Keras model: start it with a `keras.Input`, or call it once. "
            f"Received: model={model!r:.80}"
        )


def is_graph(layer: keras.Layer) -> bool:
    """Whether this is a Sequential or Functional model without a `call` of the user's own."""
    return isinstance(layer, keras.Sequential | keras.Function) and is_keras_own(type(layer).call)


def input_like(x: keras.KerasTensor, shape: Any = None) -> keras.KerasTensor:
    shape = x.shape[1:] if shape is None else tuple(shape)
    if not shape_fits(shape, x.shape[1:]):
        raise ValueError(f"{shape} does not fit {x.shape}")
    return keras.Input(shape, x.shape[0], x.dtype, name=x.name)


class Copier:
    """Copies a model, and each of its layers once, so that shared layers stay shared.

    `clone_model` alone would compile its copies, and refuse a `Lambda`.

    Args:
        change: Takes a layer of a Sequential or Functional model, and a function that copies
            layers. It returns the layer to put in its place.
    """

    def __init__(self, change: Callable[[keras.Layer, Copy], keras.Layer]) -> None:
        self.change = change
        self.copies: dict[keras.Layer, keras.Layer] = {}
        self._changed: dict[keras.Layer, keras.Layer] = {}

    def copy(self, layer: keras.Layer, inputs: Any = None) -> keras.Layer:
        if layer in self.copies:
            return self.copies[layer]
        if not is_graph(layer):
            copy = self._from_config(layer)
        elif isinstance(layer, keras.Sequential):
            first = input_like(layer.inputs[0]) if inputs is None else inputs
            copy = keras.Sequential([first, *map(self._replace, layer.layers)], name=layer.name)
        else:
            uncompiled = keras.Model(layer.input, layer.output, name=layer.name)
            copy = keras.models.clone_model(uncompiled, inputs, self._replace)
        self.copies[layer] = copy
        return copy

    def copy_state(self) -> None:
        """Give the copies, once they are built, their originals' values and frozen parts."""
        for original, copy in reversed(self.copies.items()):  # Freezing a parent freezes its parts.
            if is_graph(original):
                copy.trainable = original.trainable
                continue
            for source, target in zip(all_layers(original), all_layers(copy), strict=True):
                _copy_own_state(source, target)
            for source, target in zip(original.weights, copy.weights, strict=True):
                target.trainable = source.trainable

    def _replace(self, layer: keras.Layer) -> keras.Layer:
        if not isinstance(layer, keras.Layer):
            return layer  # An operation of `keras.ops`, which has no state.
        if layer not in self._changed:
            self._changed[layer] = self.change(layer, self.copy)
        return self._changed[layer]

    def _from_config(self, layer: keras.Layer) -> keras.Layer:
        if type(layer) is keras.layers.Lambda:
            settings = lambda_output_shape(layer), layer.mask, layer.arguments
            return keras.layers.Lambda(
                layer.function, *settings, name=layer.name, dtype=layer.dtype_policy
            )
        known: dict[str, Any] = {}
        for inner in all_layers(layer):
            if _forgets_arguments(inner):
                raise _cannot_copy(inner)
            known |= {f.__name__: f for f in vars(inner).values() if inspect.isfunction(f)}
            known[type(inner).__name__] = type(inner)
        try:
            config = self._with_copied_layers(layer.get_config())
            # Unlike a `custom_object_scope` of our own, this adds to the caller's.
            return keras.saving.deserialize_keras_object(
                {"class_name": "Copied", "registered_name": "Copied", "config": config},
                known | {"Copied": type(layer)},
            )
        except (NotImplementedError, TypeError, ValueError) as error:
            raise _cannot_copy(layer) from error

    def _with_copied_layers(self, config: Any) -> Any:
        """Copy the layers that a config holds. `keras.tree` would sort its dicts."""
        if not any(isinstance(x, keras.Layer) for x in keras.tree.flatten(config)):
            return config
        if isinstance(config, keras.Layer):
            return self.copy(config)
        if isinstance(config, dict):
            return {key: self._with_copied_layers(value) for key, value in config.items()}
        return [self._with_copied_layers(item) for item in config]


def _forgets_arguments(layer: keras.Layer) -> bool:
    """Whether a copy would get default arguments. Keras records a layer's, but not a model's."""
    kind = type(layer)
    if not isinstance(layer, keras.Model) or is_keras_own(kind.__init__):
        return False
    arguments = inspect.getfullargspec(kind.__init__)
    own = {*arguments.args[1:], *arguments.kwonlyargs} - {"name"}
    return bool(own) and is_keras_own(kind.get_config)


def _cannot_copy(layer: keras.Layer) -> ValueError:
    return ValueError(
        f"keras_fbr cannot copy '{layer.name}' ({type(layer).__name__}). As for `model.save`, "
        "a class of your own needs a `get_config` and `from_config` that make it again, and a "
        "lambda must become a function with `@keras.saving.register_keras_serializable()`."
    )


def _copy_own_state(source: keras.Layer, target: keras.Layer) -> None:
    """Copy by the hooks for saving, since layers such as `Normalization` do extra work in them."""
    if source.built and not target.built:  # Tracing the copy did not reach it.
        target.build_from_config(source.get_build_config())
    target.trainable = source.trainable
    store: dict[str, Any] = {}
    source.save_own_variables(store)
    # On JAX the two would otherwise share memory, which a step of either frees.
    target.load_own_variables({k: np.array(keras.ops.convert_to_numpy(store[k])) for k in store})
    for name, value in list(vars(source).items()):
        if isinstance(value, keras.Initializer):  # `is_fresh` compares weights with its draw.
            setattr(target, name, value)
    if hasattr(source, "save_assets"):  # The vocabulary of a lookup layer.
        with tempfile.TemporaryDirectory() as folder:
            source.save_assets(folder)
            target.load_assets(folder)
