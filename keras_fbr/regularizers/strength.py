"""The weight of a penalty's term, and the precision in which terms are computed."""

import math
from numbers import Real
from typing import Any

import keras
from keras import ops


class Strength:
    """A number that a traced step holds as a constant or, after `make_variable`, reads anew."""

    def __init__(self, name: str, value: float) -> None:
        self.name = name
        # A schedule changes the current value alone. The given one is what is saved.
        self.value = self.current = self._checked(value)
        self.variable: keras.Variable | None = None

    def _checked(self, value: float) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value < math.inf:
            raise ValueError(
                f"`{self.name}` must be a finite number, zero or more. "
                f"Received: {self.name}={value!r}"
            )
        return float(value)

    def assign(self, value: float) -> None:
        self.current = self._checked(value)
        if self.variable is not None:
            self.variable.assign(self.current)

    def make_variable(self) -> None:
        if self.variable is None:
            self.variable = keras.Variable(
                self.current, dtype=keras.config.floatx(), trainable=False, autocast=False
            )

    @property
    def is_off(self) -> bool:
        """Whether the term can be left out of the step."""
        return self.variable is None and self.current == 0

    def times(self, term: Any) -> Any:
        """Weigh a term. Keras can only sum losses that are all in `floatx()`."""
        strength = self.current if self.variable is None else self.variable
        return ops.cast(term * ops.convert_to_tensor(strength, term.dtype), keras.config.floatx())


def widened(kernel: Any) -> Any:
    """Return a kernel as a tensor of float32 or better: sums of squares overflow float16."""
    kernel = ops.convert_to_tensor(kernel)
    return ops.cast(kernel, "float64" if ops.dtype(kernel) == "float64" else "float32")
