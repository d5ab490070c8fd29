"""Training, saving and serving under a prior."""

import textwrap

import keras
import numpy as np
import pytest
from keras import layers

from benchmarks.prior import momentum
from keras_fbr import PenaltyLogger, for_export, with_prior
from tests.prior.cases import IMAGES, TARGETS, bases, classifier, stack
from tests.support import assert_close, run_python, to_numpy, value_and_gradient


@pytest.mark.core
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_step_of_sgd_follows_the_chain_rule(jit_compile):
    model = with_prior(stack(layers.Conv2D(2, 3, use_bias=False, name="a")), IMAGES, 0.3)
    basis, theta = bases(model)["a"], to_numpy(model.trainable_weights[0]).reshape(9, -1).copy()
    kernel = (basis @ theta).reshape(3, 3, 3, 2)
    _, slope = value_and_gradient(lambda k: keras.ops.mean(keras.ops.conv(IMAGES, k) ** 2), kernel)
    jit_compile &= keras.backend.backend() != "torch"
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=jit_compile)
    model.fit(IMAGES, np.zeros((16, 8, 8, 2)), verbose=0)
    expected = theta - 0.1 * (basis.T @ slope.reshape(9, -1) + 0.6 * theta)
    assert_close(to_numpy(model.trainable_weights[0]).reshape(9, -1), expected)
    assert_close(bases(model)["a"], basis, 0)


@pytest.mark.core
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy, set_policy):
    set_policy(policy)
    model = with_prior(classifier(), IMAGES)
    assert keras.ops.dtype(model.get_layer("first")(IMAGES)) == policy.removeprefix("mixed_")
    assert (
        model.get_layer("first").weights[1].numpy() > model.get_layer("second").weights[1].numpy()
    )
    model.compile(keras.optimizers.AdamW(0.01), "mse")
    losses = model.fit(IMAGES, TARGETS, epochs=12, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert_close(keras.ops.cast(model(IMAGES), "float32"), for_export(model)(IMAGES), 0.05)


@pytest.mark.core
def test_a_run_resumes_from_a_model_or_from_weights(tmp_path):
    def train(model):
        options = {"shuffle": False, "callbacks": [PenaltyLogger()], "verbose": 0}
        history = model.fit(IMAGES, TARGETS, **options).history
        assert history["data_loss"] == pytest.approx(history["mse"], abs=1e-5)
        return model(IMAGES)

    # The other has other images and another strength, which the weights must replace.
    model, other = with_prior(classifier(), IMAGES), with_prior(classifier(), IMAGES**2, 1.0)
    for each in (model, other):
        each.compile(keras.optimizers.RMSprop(), "mse", metrics=["mse"])
    other.optimizer.build(other.trainable_weights)
    train(model)
    model.save(tmp_path / "a.keras")
    model.save_weights(tmp_path / "a.weights.h5")
    other.load_weights(tmp_path / "a.weights.h5")
    loaded = keras.saving.load_model(tmp_path / "a.keras")
    assert loaded.get_layer("norm").momentum == 0.9
    expected = train(model)
    assert_close(train(loaded), expected)
    assert_close(train(other), expected)


def test_two_mirrored_replicas_train_as_one_device_and_the_export_needs_no_package(tmp_path):
    program = """
        import numpy as np, tensorflow as tf
        cpu = tf.config.list_physical_devices("CPU")[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        import keras, keras_fbr

        x = np.random.default_rng(0).random((16, 8, 8, 2), "float32")
        results = []
        mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        for strategy in tf.distribute.get_strategy(), mirrored:
            with strategy.scope():
                keras.utils.set_random_seed(0)
                parts = [keras.layers.Conv2D(3, 3), keras.layers.LayerNormalization()]
                parts.append(keras.layers.Conv2D(1, 3))
                model = keras.Sequential([keras.Input((8, 8, 2)), *parts])
                model = keras_fbr.with_prior(model, x)
                model.compile(keras.optimizers.SGD(0.05), "mse")
            model.fit(x, x[:, :4, :4, :1], epochs=3, shuffle=False, verbose=0)
            results.append(model(x))
        assert strategy.num_replicas_in_sync == 2
        np.testing.assert_allclose(*results, atol=1e-4)

        model.export("served", verbose=False)
        served = tf.saved_model.load("served")
        np.testing.assert_allclose(served.serve(x), results[1], atol=1e-5)
        keras_fbr.for_export(model).save("plain.keras")
        keras.saving.get_custom_objects().clear()
        np.testing.assert_allclose(keras.saving.load_model("plain.keras")(x), results[1], atol=1e-5)
    """
    run_python("-c", textwrap.dedent(program), cwd=tmp_path)


def test_keras_own_momentum_on_a_short_run_loses_nothing_to_either_default():
    plain, regularized, prior = (momentum.accuracy(arm, seed=0) for arm in momentum.ARMS)
    # Rounding alone moves this score by 5 points. A penalty that shrinks the kernels costs 24.
    assert regularized > plain - 12
    assert prior > max(plain, 75)
