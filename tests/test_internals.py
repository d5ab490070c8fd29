"""What the package assumes of Keras beyond its documentation."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import keras_fbr
from keras_fbr import internals
from keras_fbr.freshness import is_fresh
from tests.support import assert_close, to_numpy

pytestmark = pytest.mark.core


def test_layers_are_listed_within_wrappers():
    dense = layers.Dense(2)
    wrapper = layers.TimeDistributed(dense)
    model = keras.Sequential([wrapper])
    assert internals.sublayers(model) == [wrapper]
    assert internals.all_layers(model) == [model, wrapper, dense]


def test_keras_own_code_is_told_from_a_users():
    class Own(layers.Conv2D):
        def call(self, x):
            return x

    assert all(map(internals.is_keras_own, [layers.Conv2D, keras.Model.train_step, Own.build]))
    assert not any(map(internals.is_keras_own, [Own, Own.call, keras_fbr.GID]))


def test_a_lambdas_output_shape():
    assert internals.lambda_output_shape(layers.Lambda(abs, (3,))) == (3,)


@pytest.mark.parametrize("stateless", [False, True])
def test_substituted_values_are_seen_and_updates_and_losses_kept(stateless):
    class Doubled(keras.Layer):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1, kernel_initializer="ones", activity_regularizer="l1")
            self.norm = layers.BatchNormalization(momentum=0.0)
            self.both = keras.Sequential([keras.Input((2,)), self.dense, self.norm])

        def call(self, x):
            with internals.Substitution(self.both, [(self.dense.kernel, 2 * self.dense.kernel)]):
                return self.both(x, training=True)

    layer, x = Doubled(), keras.ops.ones((1, 2))
    layer.build(x.shape)
    if stateless:
        state = [v.value for v in layer.trainable_variables], layer.non_trainable_variables
        _, (mean, _), losses = layer.stateless_call(*state, x, return_losses=True)
    else:
        layer(x)
        mean, losses = layer.norm.moving_mean, layer.losses
    assert_close(mean, np.array([4.0]))
    assert [float(to_numpy(loss)) for loss in losses] == pytest.approx([0.04])
    assert_close(layer.dense.kernel, np.ones((2, 1)))


@pytest.mark.parametrize("name", ["glorot_uniform", "he_normal", "orthogonal", "random_normal"])
def test_an_initializer_repeats_its_draw(name):
    layer = layers.Conv2D(4, 3, kernel_initializer=name)
    layer.build((1, 5, 5, 2))
    assert is_fresh(layer.kernel, layer.kernel_initializer)
    assert is_fresh(layer.kernel, keras.initializers.get(name)) is False


def test_each_fit_has_its_own_history_and_one_params_for_its_callbacks():
    model = keras.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse")
    first, second, later = (keras.callbacks.Callback() for _ in range(3))
    data = np.ones((1, 1)), np.ones((1, 1))
    history = model.fit(*data, validation_data=data, callbacks=[first, second], verbose=0)
    model.fit(*data, validation_data=data, callbacks=[later], verbose=0)
    assert model.history is not history
    assert first.params is second.params is not later.params


def test_no_other_module_uses_a_private_name():
    private = re.compile(r"keras\.src|(?<!self)(?<!super\(\))\._(?!replace\b)[a-z]")
    package = Path(keras_fbr.__file__).parent
    users = {path.name for path in package.rglob("*.py") if private.search(path.read_text("utf-8"))}
    assert users == {"internals.py"}
