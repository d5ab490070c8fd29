"""The weight of a penalty's term, and the precision in which terms are computed."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.arguments import check_strength
from keras_fbr.arrays import xp


class Strength:
    """A number that a schedule can replace within the steps of one `fit`, and nowhere else."""

    def __init__(self, name: str, value: float) -> None:
        self.name = name
        self.value = self.scheduled = check_strength(name, value)
        self.fit: object = None
        self.is_following = False
        self._variable: keras.Variable | None = None

    def schedule(self, value: float, fit: object) -> None:
        """Set the value for the steps that run in `following(..., fit)`."""
        self.scheduled, self.fit = check_strength(self.name, value), fit
        if not backend.TENSORFLOW:
            return
        # TensorFlow's step reads a variable anew, and so is traced only once.
        if self._variable is None:
            self._variable = keras.Variable(
                0.0, dtype=keras.config.floatx(), trainable=False, autocast=False
            )
        self._variable.assign(self.scheduled)

    @property
    def is_off(self) -> bool:
        """Whether the term can be left out of the step."""
        return self.value == 0 and not self.is_following

    def times(self, term: Any) -> Any:
        """Weigh a term. Keras can only sum losses that are all in `floatx()`."""
        strength = self.scheduled if self.is_following else self.value
        if self.is_following and self._variable is not None:
            strength = ops.convert_to_tensor(self._variable, term.dtype)
        return arrays.as_dtype(term * strength, keras.config.floatx())


@contextlib.contextmanager
def following(strengths: Sequence[Strength], fit: object) -> Iterator[None]:
    """Use the values that were scheduled for `fit`, until the block ends in any way."""
    scheduled = [strength for strength in strengths if strength.fit is fit]
    try:
        for strength in scheduled:
            strength.is_following = True
        with backend.traced_apart() if scheduled else contextlib.nullcontext():
            yield
    finally:
        for strength in scheduled:
            strength.is_following = False


def widened(kernel: Any) -> Any:
    """Return a kernel as a tensor of float32 or better: sums of squares overflow float16."""
    kernel = ops.convert_to_tensor(kernel)
    return arrays.as_dtype(kernel, "float64" if kernel.dtype == xp.float64 else "float32")
