"""The state of a long run, saved now and then so that a kill costs little."""

import time

import keras
import numpy as np

from keras_fbr.runs.store import Store

SECONDS_BETWEEN_SAVES = 10


class Checkpoint(keras.callbacks.Callback):
    """Unlike Keras's `BackupAndRestore`, it keeps the weights and the step in one whole file."""

    def __init__(self, store: Store, name: str) -> None:
        super().__init__()
        self.store, self.name, self.saved_at = store, name, time.monotonic()

    @property
    def step(self) -> int:
        """The steps that the saved run has made."""
        return int(self.store.arrays(self.name)[0]) if self.store.has(self.name) else 0

    def restore(self, model: keras.Model) -> int:
        """Load the state into a compiled model, and return its step."""
        if self.store.has(self.name):
            model.optimizer.build(model.trainable_variables)
            for variable, value in zip(_state(model), self.store.arrays(self.name), strict=True):
                variable.assign(value)
        return self.step

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        is_due = (
            time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES
            or epoch + 1 == self.params["epochs"]
        )
        if is_due and np.isfinite(logs["loss"]):
            self.store.write_arrays(self.name, [x.numpy() for x in _state(self.model)])
            self.saved_at = time.monotonic()


def _state(model: keras.Model) -> list[keras.Variable]:
    return [model.optimizer.iterations, *model.optimizer.variables, *model.weights]
