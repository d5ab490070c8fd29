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

    A schedule takes the epoch (from 0) and a regularizer's own strength, and returns the strength
    for that epoch. The regularizer keeps its own for saving and for after `fit`, so a resumed run
    follows the same schedule. On JAX, each change clears JAX's caches and compiles the step again.

    Args:
        strength: The schedule of `FBR`'s `strength`.
        orthogonality: The schedule of `FBR`'s `orthogonality` and of `Orthogonality`'s strength.

    Example:

    >>> halve = keras_fbr.StrengthScheduler(lambda epoch, strength: strength / 2**epoch)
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
        pairs = self._scheduled.items()
        self._assign({strength: schedule(epoch, strength.value) for strength, schedule in pairs})

    def on_train_end(self, logs: dict | None = None) -> None:
        self._assign({strength: strength.value for strength in self._scheduled})

    def _assign(self, values: dict[Strength, Any]) -> None:
        before = [strength.current for strength in values]
        for strength, value in values.items():
            strength.assign(float(value) if ops.is_tensor(value) else value)
        if not self._use_variables and before != [strength.current for strength in values]:
            retrace(self.model)

    def _find_strengths(self) -> dict[Strength, Schedule]:
        found: dict[Strength, str] = {}
        for weight in self.model.weights:
            for term in terms(weight.regularizer):
                if isinstance(term, FBR):
                    found |= {strength: name for name, strength in term.strengths.items()}
                elif isinstance(term, Orthogonality):
                    found[term.strengths["strength"]] = "orthogonality"
        if missing := self.schedules.keys() - found.values():
            raise ValueError(
                f"`{min(missing)}` has a schedule, but no regularizer in '{self.model.name}' "
                "has that term. Call `keras_fbr.regularize(model)` first."
            )
        return {key: self.schedules[name] for key, name in found.items() if name in self.schedules}


class PenaltyLogger(keras.callbacks.Callback):
    """Splits Keras's `loss` and `val_loss` into the weight penalty and the rest.

    Each epoch's logs gain `penalty` and `data_loss`, and with validation `val_penalty` and
    `val_data_loss`. The penalty is that of every regularizer on a trainable weight, Keras's own
    included, averaged over the steps as `loss` is. Keras hides the steps within an
    execution, so with `steps_per_execution` above 1 only the two validation figures are logged.
    Put this callback before those that read the new logs.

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

    def on_test_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        # Not before: `SwapEMAWeights` changes the weights when validation begins.
        if batch == 0:
            self._val_penalty = self._penalty()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        penalties = {"val_": self._val_penalty}
        if self.model.steps_per_execution == 1 and self._examples:
            penalties[""] = self._weighted_sum / self._examples
        for prefix, value in penalties.items():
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
