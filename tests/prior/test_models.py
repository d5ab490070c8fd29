"""The models that `with_prior` takes, and what becomes of them."""

import keras
import numpy as np
import pytest
from keras import layers

from keras_fbr import FBR, Prior, banks, for_export, plots, regularize, report, with_prior
from keras_fbr.kernels import find_kernels
from tests.fbr.oracles import algorithm_1, penalty_of
from tests.prior.cases import (
    IMAGES,
    TARGETS,
    Block,
    bases,
    classifier,
    is_whitened,
    smooth_images,
    stack,
)
from tests.support import assert_close, to_numpy


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.keras")
    return keras.saving.load_model(tmp_path / "model.keras")


def assert_saves_and_folds(model, images, tmp_path):
    plain = for_export(model)
    assert "keras_fbr" not in plain.to_json()
    assert_close(plain(images), model(images))
    loaded = reloaded(model, tmp_path)
    assert_close(loaded(images), model(images), 1e-6)
    assert penalty_of(loaded) == pytest.approx(penalty_of(model))


@pytest.mark.parametrize(
    ("make_layer", "shape"),
    [
        (lambda: layers.Conv1D(3, 4, padding="causal", dilation_rate=2), (9, 2)),
        (lambda: layers.Conv2D(6, (1, 3), groups=2), (5, 5, 4)),
        (lambda: layers.Conv2D(6, 1), (5, 5, 4)),
        (lambda: layers.Conv3D(3, 2), (3, 3, 3, 2)),
        (lambda: layers.Conv2DTranspose(3, 3), (5, 5, 2)),
        (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2), (5, 5, 3)),
        (lambda: layers.SeparableConv2D(4, 3), (5, 5, 3)),
        pytest.param(lambda: layers.ConvLSTM2D(2, 3), (2, 5, 5, 3), marks=pytest.mark.core),
        (lambda: layers.Bidirectional(layers.ConvLSTM1D(2, 3)), (2, 5, 3)),
        (lambda: layers.TimeDistributed(layers.Conv2D(2, 3)), (2, 5, 5, 3)),
        pytest.param(Block, (5, 5, 3), marks=pytest.mark.core),
    ],
)
def test_each_kind_of_convolution_computes_with_basis_times_theta(make_layer, shape, tmp_path):
    original, images = stack(make_layer(), shape=shape), smooth_images(4, *shape)
    before = original.get_weights()
    model = with_prior(original, images, 0.5)
    np.testing.assert_equal(original.get_weights(), before)
    assert not original.losses

    squares = 0
    for kernel, basis in zip(find_kernels(original), bases(model).values(), strict=True):
        theta = kernel.values()
        squares += np.square(theta).sum()
        kernel.variable.assign((basis @ theta.reshape(len(basis), -1)).reshape(theta.shape))
    assert_close(model(images), original(images))
    assert penalty_of(model) == pytest.approx(0.5 * squares, rel=1e-5)
    assert_saves_and_folds(model, images, tmp_path)

    start = [to_numpy(kernel.variable).copy() for kernel in find_kernels(model)]
    for kernel in find_kernels(model):
        kernel.coordinates.strength.assign(0)
    model.compile("sgd", "mse")
    model.train_on_batch(images, np.ones((4, *model.output_shape[1:])))
    for kernel, theta in zip(find_kernels(model), start, strict=True):
        assert not np.array_equal(to_numpy(kernel.variable), theta)


@pytest.mark.core
def test_nested_and_shared_layers_and_several_inputs(tmp_path):
    inputs = {name: keras.Input((None, None, 3), name=name) for name in "ab"}
    shared = layers.Conv2D(3, 3, padding="same", name="shared")
    inner = keras.Sequential([layers.Conv2D(3, 3, padding="same", name="deep")], name="inner")
    x = Block(name="block")(inner(shared(inputs["a"])), shortcut=shared(inputs["b"]))
    original = keras.Model(inputs, {"out": layers.Conv2D(1, 3, name="out")(2 * x)})
    images = {"a": IMAGES, "b": IMAGES[::-1].copy()}
    model = with_prior(original, images)
    assert set(bases(model)) == {"shared", "inner/deep", "block/inner", "out"}
    assert len(model.trainable_weights) == len(original.trainable_weights)
    for copy in (for_export(model), reloaded(model, tmp_path)):
        assert_close(copy(images)["out"], model(images)["out"])


@pytest.mark.core
def test_a_wrapped_block_keeps_its_statistics_and_its_dropout_moving():
    model = with_prior(stack(Block()), IMAGES + 3)
    norm = model.layers[0].layer.norm
    assert not to_numpy(norm.moving_mean).any()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    losses = model.fit(IMAGES + 3, IMAGES, epochs=2, shuffle=False, verbose=0).history["loss"]
    assert losses[0] != losses[1]
    assert to_numpy(norm.moving_mean).all()


def test_a_wrapped_block_keeps_its_metric_and_its_unseeded_chance():
    class Noisy(keras.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.convolution, self.seen = layers.Conv2D(3, 1), keras.metrics.Mean("seen")

        def build(self, shape):
            self.convolution.build(shape)

        def call(self, x):
            self.seen.update_state(3.0)
            return self.convolution(x) * keras.random.uniform(())

    model = with_prior(stack(Noisy()), IMAGES)
    model.compile(keras.optimizers.SGD(0.0), "mse")
    history = model.fit(IMAGES, IMAGES, epochs=2, shuffle=False, verbose=0).history
    assert history["seen"] == [3, 3]
    assert history["loss"][0] != history["loss"][1]


@pytest.mark.core
def test_a_layer_that_assigns_its_kernel_assigns_the_real_one():
    model = with_prior(stack(layers.SpectralNormalization(layers.Conv2D(4, 3))), IMAGES)
    before = to_numpy(model.layers[0].kernel)
    for _ in range(10):
        model(IMAGES, training=True)
    assert_close(model.layers[0].kernel, before / np.linalg.norm(before.reshape(-1, 4), 2), 0.05)


@pytest.mark.core
def test_training_the_copy_leaves_the_original_and_the_export_whole():
    original = classifier()
    expected = to_numpy(original(IMAGES))
    model = with_prior(with_prior(original, IMAGES), IMAGES)
    plain = for_export(model)
    exported = to_numpy(plain(IMAGES))
    model.compile("sgd", "mse")
    model.fit(IMAGES, TARGETS, verbose=0)
    assert_close(original(IMAGES), expected, 0)
    assert_close(plain(IMAGES), exported, 0)
    assert original.get_layer("norm").momentum == 0.99


def test_untrained_attention_is_not_taken_for_trained():
    images = keras.Input((10, 10, 3))
    x = layers.Reshape((4, 8))(layers.Conv2D(8, 5, 5, name="patches")(images))
    model = with_prior(keras.Model(images, layers.MultiHeadAttention(2, 4)(x, x)), IMAGES)
    assert list(bases(model)) == ["patches"]


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def __init__(self, wrap=True, **kwargs):
        super().__init__(**kwargs)
        self.wrap = wrap
        convolutions = [layers.Conv2D(2, 3, name=name) for name in ("first", "second")]
        self.first, self.second = map(Prior, convolutions) if wrap else convolutions

    def call(self, x):
        return keras.ops.mean(self.second(self.first(x)), (1, 2))

    def get_config(self):
        return {"wrap": self.wrap}


@pytest.mark.core
def test_a_subclassed_model_uses_the_layer(tmp_path):
    original = Subclassed()
    original(IMAGES)
    assert_close(bases(original)["first"], banks.Bank("auto").basis(3))
    model = with_prior(original, 100 * IMAGES)
    assert isinstance(model, Subclassed)
    assert np.abs(bases(model)["first"]).max() < 0.1
    model.compile("adam", "mse")
    model.fit(100 * IMAGES, TARGETS, verbose=0)
    for copy in (reloaded(model, tmp_path), for_export(model)):
        assert_close(copy(IMAGES), model(IMAGES))
    assert penalty_of(reloaded(model, tmp_path)) == pytest.approx(penalty_of(model))


def test_a_functional_model_keeps_its_own_training_methods():
    class OwnLoss(keras.Model):
        def compute_loss(self, **_):
            return 7.0

    class OwnConstructor(OwnLoss):
        def __init__(self, network):
            super().__init__(network.inputs[0], network.outputs[0])

    network = classifier()
    assert with_prior(OwnLoss(network.inputs[0], network.outputs[0]), IMAGES).compute_loss() == 7
    with pytest.raises(ValueError, match="`compute_loss` would be lost"):
        with_prior(OwnConstructor(network), IMAGES)


@pytest.mark.core
def test_frozen_layers_keep_their_values(tmp_path):
    backbone = stack(layers.Conv2D(3, 3), layers.BatchNormalization())
    backbone.set_weights([weight + 0.5 for weight in backbone.get_weights()])
    backbone.trainable = False
    original = stack(backbone, Block(name="block"), layers.Conv2D(2, 3, name="new"))
    original.get_layer("block").convolution.trainable = False
    model = with_prior(original, IMAGES)
    assert list(bases(model)) == ["new"]
    assert not is_whitened(bases(model)["new"])
    model.compile("adam", "mse")
    model.fit(IMAGES, np.ones((16, 6, 6, 2)), verbose=0)
    np.testing.assert_equal(model.layers[0].get_weights(), backbone.get_weights())
    assert model.layers[0].layers[1].momentum == 0.99
    assert_close(model.get_layer("block").weights[0], original.get_layer("block").weights[0], 0)
    assert_close(reloaded(model, tmp_path)(IMAGES), model(IMAGES))


def test_the_layers_own_regularizer_and_constraint_act_on_the_real_kernel():
    original = classifier(kernel_constraint=keras.constraints.UnitNorm([0, 1, 2]))
    regularize(original, FBR(1.0, bank=banks.dct(3)))
    model = with_prior(original, IMAGES, 0.0)
    model.compile("adam", "mse")
    model.fit(IMAGES, TARGETS, verbose=0)
    first, second = (for_export(model).get_layer(name).kernel for name in ("first", "second"))
    assert_close(np.square(first).sum((0, 1, 2)), np.ones(4))
    assert penalty_of(model) == pytest.approx(algorithm_1(second, banks.dct(3))[0], rel=1e-4)
    with pytest.raises(ValueError, match="before `with_prior`"):
        regularize(model)


def test_the_report_and_the_plots_show_the_real_kernels():
    model = with_prior(classifier(), IMAGES)
    plain = for_export(model)
    assert str(report(model, IMAGES)) == str(report(plain, IMAGES))
    for draw in (plots.plot_kernels, lambda m, name: plots.plot_feature_maps(m, IMAGES[0], name)):
        ours, theirs = (
            draw(each, "second").axes[0].images[0].get_array() for each in (model, plain)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def trained(layer_name):
    model = classifier()
    weight = model.get_layer(layer_name).weights[0]
    weight.assign(weight + 1e-3)
    return model


def with_lora():
    model = classifier()
    model.get_layer("second").enable_lora(1)
    return model


def built(model):
    model(IMAGES)
    return model


@pytest.mark.parametrize(
    ("make_model", "arguments", "message"),
    [
        (lambda: trained("second"), {}, "weights of second were trained or loaded"),
        (lambda: trained("norm"), {}, "weights of norm were"),
        (lambda: trained("head"), {}, "weights of head were"),
        (with_lora, {}, "LoRA is enabled on second"),
        (lambda: stack(layers.Dense(2)), {}, "no trainable convolution"),
        (lambda: built(Subclassed(wrap=False)), {}, "subclassed model.*keras_fbr.Prior"),
        (lambda: keras.Sequential([layers.Conv2D(2, 3)]), {}, "must be a built Keras model"),
        (classifier, {"strength": -1}, "`strength`.*Received: strength=-1"),
        (classifier, {"bank": "nothing"}, "`bank`"),
        (classifier, {"bank": banks.dct(3)}, r"kernel has size \(5, 5\)"),
    ],
)
def test_what_cannot_be_done_is_named(make_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        with_prior(make_model(), IMAGES, **arguments)


def test_the_layer_refuses_what_it_would_spoil_or_cannot_serve():
    with pytest.raises(ValueError, match="trained or loaded"):
        Prior(trained("second").get_layer("second"))
    with pytest.raises(ValueError, match="must be or hold a convolution"):
        Prior(layers.Dense(2))(IMAGES)
    with pytest.raises(ValueError, match="must be a Keras layer"):
        Prior(layers.Conv2D)
