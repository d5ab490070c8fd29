"""Figure 3 of the Green's function paper (Beaini et al., arXiv:2003.05182), and its controls."""

from functools import partial
from typing import Any

import keras
from keras.initializers import Orthogonal

from benchmarks.papers.experiment import Experiment, Row
from keras_fbr import GID
from keras_fbr.experiments import Arm, Recipe
from keras_fbr.models import inception
from keras_fbr.runs.training import reaches

TARGET, RATE, VALIDATE_EVERY = 0.97, 1e-4, 250
EPOCHS = 20_000 // VALIDATE_EVERY
WHOLE = ("none", "gid")  # At the small size, the other rows stop at the target.
OTHER_RATES = (1e-3, 3e-3, 1e-2, 3e-2)


class MixAlone(keras.layers.Layer):
    """GID's 1×1 convolution without the solve: what its added weights alone would give."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.mix = keras.layers.Conv2D(input_shape[-1], 1, use_bias=False)
        self.mix.build(input_shape)

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return self.mix(inputs)


class GoOnToTarget(keras.callbacks.Callback):
    """Trains past the paper's last iteration until the target, then returns to that iteration."""

    reached, kept = False, None

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self.reached |= reaches(logs["val_accuracy"], TARGET)
        if epoch + 1 == EPOCHS:
            self.kept = self.model.get_weights()
        if self.reached and self.kept:
            self.model.stop_training = True

    def on_train_end(self, logs: dict[str, float]) -> None:
        if self.kept:
            self.model.set_weights(self.kept)


def figure3(small: bool) -> Experiment:
    """MNIST: iterations to 97% validation accuracy, with and without GID."""

    def row(name: str, gid: Any, head: str = "pool", rate: float = RATE, paper: str = "") -> Row:
        whole, options = name in WHOLE or not small, {"gid": gid} if gid else {}
        arm = Arm(name, lambda new, _: new(**options), callbacks=lambda: [GoOnToTarget()] * whole)
        recipe = {"learning_rate": rate, "stop_at": None if whole else TARGET}
        return Row(name, partial(inception, head=head), paper=paper, recipe=recipe, arm=arm)

    rows = [
        row("none", False, paper="98.35"),
        row("gid", True, paper="5.1× fewer; 98.80"),
        row("gid-scale", partial(GID, mix="scale"), paper="5.1× fewer; 98.80"),
        row("mix-alone", MixAlone),
        row("flatten-none", False, head="flatten"),
        row("flatten-gid", True, head="flatten"),
        row("gain8", lambda: GID(mix_initializer=Orthogonal(8))),
    ]
    for rate in OTHER_RATES:
        rows += [
            row(f"none-rate{rate:g}", False, rate=rate),
            row(f"gid-rate{rate:g}", True, rate=rate),
        ]
    recipe = Recipe(schedule=None, augment=None, batch_size=50, validate_every=VALIDATE_EVERY)
    return Experiment(rows, recipe, 3 * EPOCHS, {"channels": 1}, TARGET, scored_at=EPOCHS)
