"""Figure 3 of the Green's function paper (Beaini et al., arXiv:2003.05182), and its controls."""

import itertools
from collections.abc import Callable
from functools import partial

import keras

from benchmarks.papers.experiment import Experiment, Row
from keras_fbr import GID
from keras_fbr.experiments import Recipe
from keras_fbr.models import inception

TARGET, VALIDATE_EVERY = 0.97, 250
OTHER_RATES = (3e-4, 1e-3, 3e-3, 1e-2)


class MixAlone(keras.layers.Layer):
    """GID's 1×1 convolution without the solve: what its added weights alone would give."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.mix = keras.layers.Conv2D(input_shape[-1], 1, use_bias=False)
        self.mix.build(input_shape)

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return self.mix(inputs)


def in_turn(*makers: Callable[[], keras.Layer]) -> Callable[[], keras.Layer]:
    """Give each module a layer of its own kind: `inception` asks once for each."""
    turns = itertools.cycle(makers)
    return lambda: next(turns)()


def figure3(small: bool) -> Experiment:
    """MNIST: iterations to 97% validation accuracy, with and without GID."""
    flat, with_gid = partial(inception, head="flatten"), {"gid": True}
    rows = [
        Row("none", inception, paper="98.35"),
        Row("gid", inception, with_gid, "5.1× fewer; 98.80"),
        Row("gid-scale", inception, {"gid": partial(GID, mix="scale")}, "5.1× fewer; 98.80"),
        Row("mix-alone", inception, {"gid": MixAlone}),
        Row("flatten-none", flat),
        Row("flatten-gid", flat, with_gid),
        # Candidates to beat the layer as published: boundary, the mix's start, placement.
        Row("gid-neumann", inception, {"gid": partial(GID, boundary="neumann")}),
        Row("gid-orthogonal", inception, {"gid": partial(GID, mix_initializer="orthogonal")}),
        Row("gid-first", inception, {"gid": in_turn(GID, keras.layers.Identity)}),
        Row("gid-second", inception, {"gid": in_turn(keras.layers.Identity, GID)}),
    ]
    for rate in OTHER_RATES:
        rows.append(Row(f"none-rate{rate:g}", inception, learning_rate=rate))
        rows.append(Row(f"gid-rate{rate:g}", inception, with_gid, learning_rate=rate))
    recipe = Recipe(
        learning_rate=1e-4,
        schedule=None,
        augment=None,
        batch_size=50,
        validate_every=VALIDATE_EVERY,
        stop_at=TARGET if small else None,
    )
    # A small run ends at the target, so it can be given longer to get there.
    iterations = 40_000 if small else 20_000
    return Experiment(rows, recipe, iterations // VALIDATE_EVERY, {"channels": 1}, TARGET)
