"""Every use of a name that Keras does not document. tests/test_internals.py checks each."""

from typing import Any

import keras


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Only a model lists its layers publicly; wrappers and custom layers do not."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return a layer and each layer within it once, every parent before its children."""
    return list(layer._flatten_layers())


def is_keras_own(class_or_function: Any) -> bool:
    return str(class_or_function.__module__).startswith("keras.src.")


def lambda_output_shape(layer: keras.layers.Lambda) -> Any:
    """The layer's config has it too, but as bytecode that only an unsafe load would run."""
    return layer._output_shape


class Substitution(keras.StatelessScope):
    """A scope in which a layer reads other values from some of its variables.

    Losses, and reads and updates of all other variables, work as they would without the scope.

    Attributes:
        assigned: What the layer assigned to the substituted variables, by their `id`. These
            updates do not reach the variables.
    """

    def __init__(self, layer: keras.Layer, values: list[tuple[keras.Variable, Any]]) -> None:
        super().__init__(values, collect_losses=True)
        self.layer = layer
        self.assigned: dict[int, Any] = {}

    def get_current_value(self, variable: keras.Variable) -> Any:
        # On JAX, the scope around this one holds the values of all variables.
        if id(variable) in self.state_mapping or self.original_scope is None:
            return super().get_current_value(variable)
        return self.original_scope.get_current_value(variable)

    def add_update(self, update: tuple[keras.Variable, Any]) -> None:
        variable, value = update
        is_deferred = self.original_scope is None and variable._value is None  # Made in this scope.
        if id(variable) in self.state_mapping or is_deferred:
            self.state_mapping[id(variable)] = self.assigned[id(variable)] = value
        elif self.original_scope is None:
            variable._direct_assign(value)
        else:
            self.original_scope.add_update(update)

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        for loss in self.losses:
            if self.original_scope is None:
                self.layer.add_loss(loss)
            elif self.original_scope.collect_losses:  # The layer that added it still claims it.
                self.original_scope.add_loss(loss)
