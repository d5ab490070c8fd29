import keras
import numpy as np
import pytest
from keras import layers
from keras.regularizers import L1, L2

from keras_fbr import FBR, BankInitializer, Combined, Orthogonality, banks, regularize
from keras_fbr.models.resnet import resnet50
from tests.fbr.oracles import (
    IMAGES,
    TARGETS,
    algorithm_1,
    equation_11,
    no_loss,
    normal,
    penalty_of,
    small_model,
)
from tests.support import assert_close, to_numpy, value_and_gradient

BANK = banks.dct(3)


class Block(layers.Layer):
    """Makes its own convolution, unless it is given one to save."""

    def __init__(self, given=None, **kwargs):
        super().__init__(**kwargs)
        self.is_given = given is not None
        self.conv = given or layers.Conv2D(2, 3, name="inner")

    def build(self, input_shape):
        self.conv.build(input_shape)

    def call(self, x):
        return self.conv(x)

    def get_config(self):
        return super().get_config() | ({"given": self.conv} if self.is_given else {})


def stack(*parts, shape=(9, 9, 2)):
    return keras.Sequential([keras.Input(shape), *parts])


def nested_model():
    shared = layers.Conv2D(2, 3, padding="same", name="shared")
    inner = keras.Sequential([layers.Conv2D(2, 3, name="a"), layers.Conv2D(2, 1, name="b")])
    inner.name = "inner"
    x = keras.Input((9, 9, 2))
    return keras.Model(x, layers.Conv2D(2, 5, name="last")(inner(shared(shared(x)))))


def copies(model, tmp_path):
    model.save(tmp_path / "model.keras")
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    return keras.saving.load_model(tmp_path / "model.keras"), clone


def by_last_axis(kernel):
    return [kernel[..., m] for m in range(kernel.shape[-1])]


def by_axis_before_last(kernel):
    return [kernel[..., m, :] for m in range(kernel.shape[-2])]


def by_slice(kernel):
    return [piece for plane in by_last_axis(kernel) for piece in by_last_axis(plane)]


@pytest.mark.parametrize(
    ("make_layer", "shape", "outputs"),
    [
        (lambda: layers.Conv1D(3, 4), (5, 2), by_last_axis),
        (lambda: layers.Conv2D(6, (1, 3), groups=2), (5, 5, 4), by_last_axis),
        (lambda: layers.Conv3D(3, 2), (3, 3, 3, 2), by_last_axis),
        (lambda: layers.Conv2DTranspose(3, 3), (5, 5, 2), by_axis_before_last),
        (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2), (5, 5, 3), by_slice),
        (lambda: layers.SeparableConv2D(4, 3), (5, 5, 3), by_slice),
        (lambda: layers.ConvLSTM2D(2, 3), (2, 5, 5, 3), by_last_axis),
        (lambda: layers.Bidirectional(layers.ConvLSTM1D(2, 3)), (2, 5, 3), by_last_axis),
        (lambda: layers.TimeDistributed(layers.Conv2D(2, 3)), (2, 5, 5, 3), by_last_axis),
    ],
)
def test_each_kind_of_convolution(make_layer, shape, outputs, tmp_path):
    model = stack(make_layer(), shape=shape)
    outcome = regularize(model, Combined(FBR(0.5, 0.2, "dct", amplitude=1), Orthogonality(0.1)))
    kernels = [w for w in model.get_weights() if w.ndim > 2 and np.prod(w.shape[:-2]) > 1]
    expected = sum(
        0.5 * algorithm_1(kernel, banks.dct(kernel.shape[:-2]))[0]
        + 0.3 * equation_11(np.array([output.ravel() for output in outputs(kernel)]).T)[0]
        for kernel in kernels
    )
    assert len(outcome.taken) == len(kernels)
    for each in (model, *copies(model, tmp_path)):
        assert penalty_of(each) == pytest.approx(expected, rel=1e-4)


@pytest.mark.core
def test_nested_and_shared_layers_count_once_and_are_reported(tmp_path, capsys):
    model = nested_model()
    before = model.get_weights()
    outcome = regularize(model, FBR(1.0, bank=BANK))
    assert list(outcome.taken) == ["shared", "inner/a"]
    assert "1×1" in outcome.skipped["inner/b"]
    assert "kernel has size (5, 5)" in outcome.skipped["last"]
    assert capsys.readouterr().out == f"{outcome}\n"
    assert all(name in str(outcome) for name in ("shared", "inner/a", "inner/b", "last"))
    expected = sum(algorithm_1(kernel, BANK)[0] for kernel in (before[0], before[2]))
    for each in (model, *copies(model, tmp_path)):
        assert penalty_of(each) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (lambda model: "a", ["inner/a"]),
        (lambda model: ["last", "inner/a"], ["inner/a", "last"]),
        (lambda model: "inner", ["inner/a"]),
        (lambda model: model.get_layer("inner"), ["inner/a"]),
        (lambda model: [model.get_layer("shared")], ["shared"]),
        (lambda model: lambda layer: layer.kernel_size != (3, 3), ["last"]),
    ],
)
def test_choosing_layers(choice, expected):
    model = nested_model()
    assert list(regularize(model, L2(), choice(model)).taken) == expected
    assert len(model.losses) == len(expected)


@pytest.mark.core
def test_a_trained_model_sees_the_penalty_and_keeps_its_optimizer():
    model = small_model()
    optimizer = keras.optimizers.SGD(0.1, momentum=0.5)
    model.compile(optimizer, no_loss)
    model.fit(IMAGES, TARGETS, validation_data=(IMAGES, TARGETS), verbose=0)
    optimizer.momentums[0].assign(np.ones((5, 5, 2, 3)))
    kernel = model.get_weights()[0]
    penalty, slope = algorithm_1(kernel, banks.dct(5))

    # JAX would reuse the old traces for as long as something, such as a callback, holds them.
    old_steps = model.train_function, model.test_function
    regularize(model, FBR(1.0, bank=banks.dct(5)))
    assert model.evaluate(IMAGES, TARGETS, verbose=0) == pytest.approx(penalty, rel=1e-4)
    model.fit(IMAGES, TARGETS, verbose=0)
    assert_close(model.get_weights()[0], kernel + 0.5 - 0.1 * slope)
    assert to_numpy(model.optimizer.iterations) == 2
    assert model.train_function not in old_steps


@pytest.mark.parametrize("added", [None, FBR(0.1), L2(0.3), Combined(FBR(0.1), L2(0.3))])
def test_the_users_regularizer_is_kept_and_ours_is_never_doubled(added, tmp_path):
    model, bare = small_model(Combined(L2(0.2), L1(0.1))), small_model()
    bare.set_weights(model.get_weights())
    regularize(bare, added)
    expected = penalty_of(model) + penalty_of(bare)
    regularize(model, added)
    assert isinstance(model.get_layer("spatial").kernel_regularizer, Combined)
    for each in (model, *copies(model, tmp_path)):
        regularize(each, added)
        assert penalty_of(each) == pytest.approx(expected)


def test_the_users_own_fbr_is_kept_and_the_default_adds_no_second():
    model = small_model(FBR(0.1))
    first = penalty_of(model)
    for added, times in ((None, 1), (FBR(0.3), 4), (FBR(0.2), 3), (None, 1)):
        regularize(model, added)
        assert penalty_of(model) == pytest.approx(times * first)


def test_a_second_call_replaces_terms_of_any_class():
    model = small_model()
    for added in (FBR(0.1, 0.1), "l1", L2(0.5)):
        regularize(model, added)
    assert penalty_of(model) == pytest.approx(0.5 * np.square(model.get_weights()[0]).sum())


@pytest.mark.core
def test_a_backbones_penalty_reaches_a_trained_model_that_holds_it():
    backbone = small_model()
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), backbone])
    model.compile(keras.optimizers.SGD(0.0), no_loss)
    model.fit(IMAGES, TARGETS, verbose=0)
    regularize(backbone, FBR(1.0))
    loss = model.fit(IMAGES, TARGETS, verbose=0).history["loss"]
    assert loss == pytest.approx([float(FBR(1.0)(backbone.get_weights()[0]))], rel=1e-5)


def test_convolutions_that_only_look_like_keras_own_are_named():
    class Forgetful(keras.layers.Conv2D):
        def __init__(self, name=None, **ignored):
            super().__init__(2, 3, name=name)

    class Handmade(keras.Layer):
        def build(self, shape):
            self.filter = self.add_weight(shape=(3, 3, 2, 2), name="filter")

        def call(self, x):
            return keras.ops.conv(x, self.filter)

    layers = [keras.layers.Conv2D(2, 3, name="plain"), Forgetful("odd"), Handmade(name="made")]
    model = keras.Sequential([keras.Input((9, 9, 2)), *layers])
    with pytest.raises(ValueError, match="odd: its constructor drops"):
        regularize(model)
    assert "made/filter" in str(regularize(model, layers="plain"))


def test_a_frozen_layer_keeps_its_values_and_counts_once_unfrozen():
    model = small_model()
    model.trainable = False
    before = model.get_weights()
    assert "frozen" in regularize(model, initialize=True).taken["spatial"]
    np.testing.assert_equal(model.get_weights(), before)
    assert penalty_of(model) == 0
    model.trainable = True
    assert penalty_of(model) > 0


@pytest.mark.core
def test_initialize_starts_the_chosen_kernels_from_the_regularizers_bank():
    model, bank = small_model(), normal(3, 5, 5)
    before = model.get_weights()
    regularize(model, FBR(bank=bank), initialize=True)
    for each in (model, keras.models.clone_model(model)):
        assert algorithm_1(each.get_weights()[0], bank, scaled=True)[0] < 1e-10
    assert model.get_weights()[0].any()
    np.testing.assert_equal(model.get_weights()[1:], before[1:])


@pytest.mark.parametrize(
    ("layer", "shape", "gain"),
    [
        (lambda: layers.Conv2D(256, 3), (3, 3, 256), 1),
        (lambda: layers.DepthwiseConv2D(5), (5, 5, 8), 100),
        (lambda: layers.Conv2D(4, (1, 7)), (1, 7, 4), 0),
        (lambda: layers.Conv1D(4, 3), (3, 4), 1),
        (lambda: layers.Conv3D(4, 3), (3, 3, 3, 4), 1),
    ],
)
def test_the_default_is_small_whatever_the_size_and_scale_of_a_layer(layer, shape, gain):
    model = stack(layer(), shape=shape)
    model.set_weights([gain * weight for weight in model.get_weights()])
    regularize(model)
    assert len(model.losses) == 1
    assert penalty_of(model) <= 0.1
    assert (penalty_of(model) > 0.001) == (gain > 0)


def normalized_model():
    parts = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Conv2D(4, 3)]
    return stack(*parts, layers.BatchNormalization())


@pytest.mark.core
def test_the_default_depends_on_nothing_but_the_number_of_kernels():
    def configs(model):
        regularize(model)
        return [model.layers[index].kernel_regularizer.get_config() for index in (0, 2)]

    expected = configs(normalized_model())
    assert [config["strength"] for config in expected] == [0.05, 0.05]
    used, tapped, loaded = (normalized_model() for _ in range(3))
    used(normal(2, 9, 9, 2), training=True)
    layers.Dense(1)(tapped.layers[0].output)
    loaded.set_weights([10 * weight for weight in loaded.get_weights()])
    assert [configs(model) for model in (used, tapped, loaded)] == [expected] * 3


def test_weights_loaded_after_the_call_get_the_same_penalty():
    model = normalized_model()
    regularize(model)
    before = penalty_of(model)
    model.set_weights([10 * weight for weight in model.get_weights()])
    assert penalty_of(model) == pytest.approx(before, rel=0.01)


@pytest.mark.core
def test_the_default_is_the_relative_distance_and_shrinks_no_kernel():
    model = stack(layers.Conv2D(8, 5))
    regularize(model)
    kernel = 10 * model.get_weights()[0]
    value, slope = value_and_gradient(model.layers[0].kernel_regularizer, kernel)
    squares = algorithm_1(kernel, banks.gaussian(5), scaled=True)[0]
    assert value == pytest.approx(0.1 * squares / np.square(kernel).sum(), rel=1e-3)
    assert abs(np.vdot(slope, kernel)) < 1e-3 * np.linalg.norm(slope) * np.linalg.norm(kernel)
    assert not value_and_gradient(model.layers[0].kernel_regularizer, 0 * kernel)[1].any()


def test_the_summary_of_a_deep_model_fits_a_screen_and_gives_a_small_total():
    model = stack(*(layers.Conv2D(2, size, padding="same") for size in [3, 1] * 40))
    outcome = regularize(model, verbose=False)
    lines = str(outcome).splitlines()
    assert 0.01 < outcome.penalty == pytest.approx(penalty_of(model))
    assert outcome.penalty < 0.1
    assert f"{outcome.penalty:.2g} in all" in lines[0]
    assert lines[1].startswith("FBR(0.0025,")
    assert max(map(len, lines)) <= 80
    assert len(lines) < 12
    assert "L2(l2=0.3)" in str(regularize(model, L2(0.3), verbose=False))


@pytest.mark.core
@pytest.mark.parametrize("start", ["glorot_uniform", BankInitializer(), "unrepeatable"])
def test_initialize_erases_nothing_unless_told_to(start, tmp_path):
    def unrepeatable(shape, dtype):
        return np.random.normal(size=shape)

    def new_model():
        initializer = unrepeatable if start == "unrepeatable" else start
        return stack(layers.Conv2D(2, 3, use_bias=False, kernel_initializer=initializer, name="a"))

    trained, loaded = new_model(), new_model()
    trained.compile("sgd", "mse")
    trained.train_on_batch(normal(2, 9, 9, 2), normal(2, 7, 7, 2))
    trained.save_weights(tmp_path / "a.weights.h5")
    loaded.load_weights(tmp_path / "a.weights.h5")
    for model in (trained, loaded):
        before = model.get_weights()
        with pytest.raises(ValueError, match="erase the kernels of a.*`overwrite=True`"):
            regularize(model, initialize=True)
        np.testing.assert_equal(model.get_weights(), before)
        assert not model.losses
        regularize(model, initialize=True, overwrite=True)
        assert not np.array_equal(model.get_weights(), before)
        regularize(model, initialize=True)  # What it drew itself is not trained.


def test_a_plain_fbr_starts_from_the_gaussian_bank():
    model = small_model()
    regularize(model, FBR(), initialize=True)
    assert algorithm_1(model.get_weights()[0], banks.gaussian(5), scaled=True)[0] < 1e-10


@pytest.mark.core
@pytest.mark.parametrize("added", [None, Combined(FBR(0.1, 0.1), Orthogonality(0.1), "l2")])
def test_lora_can_be_enabled_afterwards(added, tmp_path):
    model = small_model()
    regularize(model, added)
    model.get_layer("spatial").enable_lora(2)
    model.compile("adam", "mse")
    before = to_numpy(model(IMAGES))
    assert np.isfinite(model.fit(IMAGES, TARGETS, verbose=0).history["loss"]).all()
    assert not np.allclose(to_numpy(model(IMAGES)), before)
    model.save(tmp_path / "model.keras")
    keras.saving.load_model(tmp_path / "model.keras").fit(IMAGES, TARGETS, verbose=0)


def with_lora():
    model = stack(layers.Conv2D(2, 3), layers.Conv2D(2, 3, name="adapted"))
    model.get_layer("adapted").enable_lora(1)
    return model


@pytest.mark.parametrize(
    ("make_model", "arguments", "message"),
    [
        (with_lora, {}, "LoRA is enabled on adapted"),
        (lambda: stack(layers.Conv2D(2, 3), Block(name="block")), {}, "block/inner.*'block'"),
        (lambda: stack(layers.Dense(2)), {}, "no convolution that fits"),
        (lambda: stack(layers.Conv2D(2, 1, name="mix")), {}, "mix: a 1×1"),
        (nested_model, {"layers": ["shared", "b"]}, "'inner/b' out of `layers`.*1×1"),
        (nested_model, {"layers": ["shared", "typo"]}, "'typo', which is not in the model"),
        (nested_model, {"layers": []}, "no convolution that fits"),
        (nested_model, {"layers": layers.Conv2D}, "not a class"),
        (nested_model, {"regularizer": lambda x: 0}, "would not survive saving"),
        (nested_model, {"regularizer": 1e-4}, "Received: regularizer=0.0001"),
    ],
)
def test_what_cannot_be_done_is_named_before_anything_changes(make_model, arguments, message):
    model = make_model()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        regularize(model, initialize=True, **arguments)
    np.testing.assert_equal(model.get_weights(), before)
    assert not model.losses
    assert "FBR" not in model.to_json()


def test_a_model_must_be_built():
    with pytest.raises(ValueError, match="not built"):
        regularize(keras.Sequential([layers.Conv2D(2, 3)]))


def test_a_custom_layer_that_saves_its_convolution_is_taken():
    model = stack(Block(layers.Conv2D(2, 3, name="conv"), name="block"))
    assert list(regularize(model).taken) == ["block/conv"]
    assert "FBR" in model.to_json()


def test_a_subclassed_model_is_taken_on_request():
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.body = keras.Sequential([layers.Conv2D(2, 3)])

        def call(self, x):
            return self.body(x)

    model = Subclassed()
    model(IMAGES)
    with pytest.raises(ValueError, match="allow_unsaved=True"):
        regularize(model)
    regularize(model, allow_unsaved=True)
    assert penalty_of(model) > 0


def test_resnet50_gives_logits_and_has_the_penalty_on_its_spatial_kernels():
    model = resnet50((32, 32, 3), 5, FBR())
    assert model.output_shape == (None, 5)
    assert model.layers[-1].activation is keras.activations.linear
    sizes = [weight.shape[0] for weight in model.weights if isinstance(weight.regularizer, FBR)]
    assert sizes == [7] + 16 * [3]
