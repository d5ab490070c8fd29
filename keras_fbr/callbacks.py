"""Callbacks that change the penalty during `fit`, and that tell it apart from the data loss."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.regularizers import FBR, Combined, Orthogonality
from keras_fbr.regularizers.combined import terms
from keras_fbr.regularizers.strength import Strength, following, widened

Schedule = Callable[[int, float], float]


class StrengthScheduler(keras.callbacks.Callback):
    """Changes the strengths of a model's `FBR` and `Orthogonality` regularizers at each epoch.

    A schedule takes the epoch (from 0) and a regularizer's own strength, and returns the strength
    for that epoch. It holds only within the steps of this `fit`. Everywhere else the regularizer
    keeps its own, so an interrupted run leaves nothing behind and a resumed one follows the same
    schedule. On JAX, each change clears JAX's caches and compiles the step again.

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
        self._strengths: dict[Strength, str] = {}

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._strengths = _find_strengths(self.model)
        if missing := self.schedules.keys() - self._strengths.values():
            raise ValueError(
                f"`{min(missing)}` has a schedule, but no regularizer in '{self.model.name}' "
                "has that term. Call `keras_fbr.regularize(model)` first."
            )
        self._fitted = self.model  # On JAX, each reading of `self.model` copies its whole state.
        self._scheduled_steps: dict[Callable, Callable] = {}

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        before = [(s.scheduled, s.fit is self.params) for s in self._strengths]
        for strength, name in self._strengths.items():
            if name in self.schedules:
                value = self.schedules[name](epoch, strength.value)
                # All callbacks of a `fit` share one `params`, so it stands for that `fit`.
                strength.schedule(float(value) if ops.is_tensor(value) else value, self.params)
        if before != [(s.scheduled, s.fit is self.params) for s in self._strengths]:
            backend.forget_traces()

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        self._follow_in_next_step("train_function")

    def on_test_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        if self._strengths:
            self._follow_in_next_step("test_function")

    def _follow_in_next_step(self, name: str) -> None:
        """Replace the model's step, for one call, with one that follows the schedules.

        Keras tells no callback of an interruption, so that call must put the old step back itself.
        """
        model, history = self._fitted, self._fitted.history
        unscheduled = _unscheduled(getattr(model, name))
        if backend.TENSORFLOW and unscheduled not in self._scheduled_steps:
            getattr(model, f"make_{name}")(force=True)
            self._scheduled_steps[unscheduled] = getattr(model, name)

        def scheduled(*arguments: Any) -> Any:
            setattr(model, name, unscheduled)
            if model.history is not history:  # The `fit` that was to run this step is over.
                return unscheduled(*arguments)
            with following(list(self._strengths), self.params):
                return self._scheduled_steps.get(unscheduled, unscheduled)(*arguments)

        vars(scheduled)["unscheduled"] = unscheduled
        setattr(model, name, scheduled)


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

    def on_train_begin(self, logs: dict | None = None) -> None:
        self._traced_for = object()  # This `fit` may have other schedules than the last.

    def on_epoch_begin(self, epoch: int, logs: dict | None = None) -> None:
        self._weighted_sum = self._examples = 0.0
        self._val_penalty: float | None = None

    def on_train_batch_begin(self, batch: int, logs: dict | None = None) -> None:
        self._step_penalty = self._penalty()

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        # Keras weighs each step's loss by its batch size, which only its tracker knows.
        counts = [getattr(m, "count", 0) for m in self.model.metrics if m.name == "loss"]
        examples = float(ops.convert_to_numpy(counts[0])) if counts else 0.0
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
        if self._traced_for is not (step := _unscheduled(self.model.train_function)):
            self._traced_for, self._strengths = step, list(_find_strengths(self.model))
            self._weights = [
                weight for weight in self.model.trainable_weights if weight.regularizer is not None
            ]
            regularizers = [weight.regularizer for weight in self._weights]
            self._total_penalty = backend.traced(_total_penalty(regularizers))
        if not self._weights:
            return 0.0
        values = [widened(weight) for weight in self._weights]
        with following(self._strengths, self.params):
            return float(ops.convert_to_numpy(self._total_penalty(values)))


def _unscheduled(step: Callable) -> Callable:
    """Return the model's own step, for which a scheduler's may be standing in."""
    return getattr(step, "unscheduled", step)


def _find_strengths(model: keras.Model) -> dict[Strength, str]:
    """Return each strength in a model, with the name of the schedule that it follows."""
    found: dict[Strength, str] = {}
    for weight in model.weights:
        for term in terms(weight.regularizer):
            if isinstance(term, FBR):
                found |= {strength: name for name, strength in term.strengths.items()}
            elif isinstance(term, Orthogonality):
                found[term.strengths["strength"]] = "orthogonality"
    return found


def _total_penalty(regularizers: list[Any]) -> Callable[[list[Any]], Any]:
    sums = [Combined(regularizer) for regularizer in regularizers]
    return lambda values: sum(part(value) for part, value in zip(sums, values, strict=True))
