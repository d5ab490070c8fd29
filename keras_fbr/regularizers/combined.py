from collections.abc import Callable
from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable(package="keras_fbr")
class Combined(keras.regularizers.Regularizer):
    """The sum of several regularizers, for the one slot that Keras gives a kernel.

    Args:
        *regularizers: Anything that a layer takes as `kernel_regularizer`. `None` is left out.
        attached: Whether `regularize` added it, and so may replace it.

    Call arguments:
        x: A weight of a shape that all of them accept. The result is a scalar.

    Example:

    >>> both = keras_fbr.Combined(keras_fbr.FBR(1e-4), keras.regularizers.L2(1e-4))
    >>> layer = keras.layers.Conv2D(32, 7, kernel_regularizer=both)
    """

    def __init__(self, *regularizers: Any, attached: bool = False) -> None:
        self.attached = attached
        self.regularizers = [
            keras.regularizers.get(part) for part in regularizers if part is not None
        ]

    def __call__(self, x: Any) -> Any:
        dtype = keras.config.floatx()
        penalties = [ops.cast(ops.sum(part(x)), dtype) for part in self.regularizers]
        return sum(penalties[1:], penalties[0]) if penalties else ops.zeros((), dtype)

    def get_config(self) -> dict[str, Any]:
        parts = [keras.regularizers.serialize(part) for part in self.regularizers]
        return {"regularizers": parts, "attached": self.attached}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Combined:
        return cls(*config["regularizers"], attached=config.get("attached", False))


@keras.saving.register_keras_serializable(package="keras_fbr")
class Attached(Combined):
    """The name under which files of version 0.1.0 hold a `Combined(..., attached=True)`."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Combined:
        return Combined(*config["regularizers"], attached=True)


def terms(regularizer: Callable | None) -> list[Any]:
    """Return the regularizers that make up a sum, however deeply it is nested."""
    if isinstance(regularizer, Combined):
        return [term for part in regularizer.regularizers for term in terms(part)]
    return [] if regularizer is None else [regularizer]
