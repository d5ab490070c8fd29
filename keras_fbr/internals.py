"""Every use of a name that Keras does not document. tests/test_internals.py checks each."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import keras


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Only a model lists its layers publicly; wrappers and custom layers do not."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return a layer and each layer within it once, every parent before its children."""
    return list(layer._flatten_layers())


def is_keras_own(class_or_function: Any) -> bool:
    return class_or_function.__module__.startswith("keras.src.")


def lambda_output_shape(layer: keras.layers.Lambda) -> Any:
    """The layer's config has it too, but as bytecode that only an unsafe load would run."""
    return layer._output_shape


@contextlib.contextmanager
def substituted(layer: keras.Layer, values: Iterable[tuple[keras.Variable, Any]]) -> Iterator[None]:
    """Let a layer see other values in some variables, while its updates and losses still count."""
    given = {id(variable): value for variable, value in values}
    variables = layer.variables
    # A scope hides the one around it, which on JAX holds the values of all variables.
    mapping = [(variable, given.get(id(variable), variable)) for variable in variables]
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        before = [scope.get_current_value(variable) for variable in variables]
        yield
    for variable, old in zip(variables, before, strict=True):
        if (new := scope.get_current_value(variable)) is not old:
            variable.assign(new)
    outer = scope.original_scope
    for loss in scope.losses:
        if outer is None:
            layer.add_loss(loss)
        elif outer.collect_losses:  # The layer that added the loss still claims it there.
            outer.add_loss(loss)
