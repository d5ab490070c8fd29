"""Callbacks that change the penalty during `fit`, and that tell it apart from the data loss."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.regularizers import FBR, Combined, Orthogonality
from keras_fbr.regularizers.combined import terms
from keras_fbr.regularizers.strength import Strength, widened
from keras_fbr.tracing import retrace

Schedule = Callable[[int, float], float]


class StrengthScheduler(keras.callbacks.Callback):
    """Changes the strengths of a model's `FBR` and `Orthogonality` regularizers at each epoch.

    As with Keras's `LearningRateScheduler`, a schedule takes the epoch (from 0) and the current
    value and returns the new value, which stays after `fit` and is saved with the model. It is
    called once for each regularizer. On JAX, each change compiles the training step again.

    Args:
        strength: The schedule of `FBR`'s `strength`.
        orthogonality: The schedule of `FBR`'s `orthogonality` and of `Orthogonality`'s strength.

    Example:

    >>> halve = keras_fbr.StrengthScheduler(lambda epoch, value: value / 2 if epoch else value)
    """

    def __init__(
        self, strength: Schedule | None = None, orthogonality: Schedule | None = None
    ) -> None:
        super().__init__()
        given = {"strength": strength, "orthogonality": orthogonality}
        self.schedules = {name: value for name, value in given.items() if value is not None}
        if not self.schedules or not all(map(callable, self.schedules.values())):
            raise ValueError(
                "`strength`, `orthogonality` or both must be a function `(epoch, value) -> value`. "
                f"Received: strength={strength!r}, orthogonality={orthogonality!r}"
            )
        # A JAX step sees no variables but the model's, so there the strengths stay constants.
        self._use_variables = not backend.JAX

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._scheduled = self._find_strengths()
        constants = [strength for strength in self._scheduled if strength.variable is None]
        if self._use_variables and constants:
            for strength in constants:
                strength.make_variable()
            retrace(self.model)

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        before = [strength.value for strength in self._scheduled]
        for strength, schedule in self._scheduled.items():
            value = schedule(epoch, strength.value)
            strength.assign(float(value) if ops.is_tensor(value) else value)
        if not self._use_variables and before != [strength.value for strength in self._scheduled]:
            retrace(self.model)

    def _find_strengths(self) -> dict[Strength, Schedule]:
        found: dict[Strength, str] = {}
        for weight in self.model.weights:
            for term in terms(weight.regularizer):
                if isinstance(term, FBR):
                    found |= {strength: name for name, strength in term.strengths.items()}
                elif isinstance(term, Orthogonality):
                    found[term.strengths["strength"]] = "orthogonality"
        for name in self.schedules.keys() - found.values():
            raise ValueError(
                f"`{name}` has a schedule, but no regularizer in '{self.model.name}' has that "
                "term. Call `keras_fbr.regularize(model)` first."
            )
        return {key: self.schedules[name] for key, name in found.items() if name in self.schedules}


class PenaltyLogger(keras.callbacks.Callback):
    """Splits Keras's `loss` and `val_loss` into the weight penalty and the rest.

    Each epoch's logs gain `penalty` and `data_loss`, and with validation `val_penalty` and
    `val_data_loss`. The penalty is that of every regularizer on a trainable weight, Keras's own
    included, averaged over the steps as `loss` is. With `steps_per_execution`, the first step
    of an execution stands for all of them. Put this callback before those that read the new logs.

    Example:

    >>> callbacks = [
    ...     keras_fbr.PenaltyLogger(),
    ...     keras.callbacks.EarlyStopping("val_data_loss", mode="min"),
    ... ]
    """

    def __init__(self) -> None:
        super().__init__()
        self._traced_for: object = object()

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._weighted_sum = self._examples = 0.0
        self._val_penalty: float | None = None

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        self._step_penalty = self._penalty()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        # Keras weighs each step's loss by its batch size, which only its tracker knows.
        examples = float(self.model._loss_tracker.count.numpy())
        self._weighted_sum += self._step_penalty * (examples - self._examples)
        self._examples = examples

    def on_test_begin(self, logs: dict | None = None) -> None:
        self._val_penalty = self._penalty()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        penalty = self._weighted_sum / self._examples if self._examples else self._penalty()
        for prefix, value in (("", penalty), ("val_", self._val_penalty)):
            if logs and f"{prefix}loss" in logs:
                logs[f"{prefix}penalty"] = value
                logs[f"{prefix}data_loss"] = logs[f"{prefix}loss"] - value

    def _penalty(self) -> float:
        # Whatever made Keras trace its step again may have changed the penalty too.
        if self._traced_for is not self.model.train_function:
            self._traced_for = self.model.train_function
            self._weights = [
                weight for weight in self.model.trainable_weights if weight.regularizer is not None
            ]
            self._total = backend.compiled(_total([weight.regularizer for weight in self._weights]))
        if not self._weights:
            return 0.0
        values = [widened(weight) for weight in self._weights]
        return float(ops.convert_to_numpy(self._total(values)))


def _total(regularizers: list[Any]) -> Callable[[list[Any]], Any]:
    sums = [Combined(regularizer) for regularizer in regularizers]
    return lambda values: sum(part(value) for part, value in zip(sums, values, strict=True))
