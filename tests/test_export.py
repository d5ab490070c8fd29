"""What `for_export` copies, and what it leaves out."""

import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from benchmarks.runtimes import litert
from keras_fbr import FBR, GID, LI, BankInitializer, Orthogonality, for_export, regularize
from tests.green.cases import noise
from tests.support import assert_close, run_python

IMAGES = noise(2, 8, 8, 2).astype("float32")


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.convolution = layers.Conv2D(4, 3, kernel_regularizer=FBR())
        self.gid = GID(method="fft")

    def build(self, input_shape):
        self.convolution.build(input_shape)
        self.gid.build(self.convolution.compute_output_shape(input_shape))

    def call(self, x):
        return self.gid(self.convolution(x))


def test_a_model_with_only_fbr_loads_without_the_package(tmp_path):
    inner = keras.Sequential([layers.SeparableConv2D(4, 3), layers.BatchNormalization()])
    model = keras.Sequential(
        [
            keras.Input((8, 8, 2)),
            layers.Conv2D(4, 3, kernel_initializer=BankInitializer(), kernel_regularizer="l2"),
            inner,
            layers.Reshape((2, 2, 4, 4)),
            layers.TimeDistributed(layers.DepthwiseConv2D(2, padding="same")),
            layers.ConvLSTM2D(2, 2),
            layers.Dense(3, kernel_regularizer=Orthogonality(0.1)),
        ]
    )
    regularize(model, initialize=True, verbose=False)
    model.compile("adam", lambda _, outputs: outputs**2)
    model.train_on_batch(IMAGES, IMAGES)
    penalty = float(sum(model.losses))

    copy = for_export(model)
    assert (copy.losses, copy.compiled, float(sum(model.losses))) == ([], False, penalty)
    copy.save(tmp_path / "m.keras")
    np.savez(tmp_path / "expected.npz", x=IMAGES, y=model(IMAGES))
    program = """
        import sys
        sys.modules["keras_fbr"] = None
        import keras, numpy as np
        x, y = np.load("expected.npz").values()
        np.testing.assert_allclose(keras.saving.load_model("m.keras")(x), y, atol=1e-6)
    """
    run_python("-c", textwrap.dedent(program), cwd=tmp_path)


@pytest.mark.core
def test_the_copy_keeps_sharing_names_and_state_and_has_weights_of_its_own():
    inputs = {name: keras.Input((None, None, 2), name=name) for name in ("left", "right")}
    shared, normalize = GID(method="fft", name="shared"), layers.Normalization()
    normalize.adapt(3 * IMAGES + 1)
    left = layers.Lambda(lambda x: keras.ops.tanh(x), lambda shape: shape)(inputs["left"])
    right = keras.Sequential([normalize, shared])(inputs["right"])
    model = keras.Model(inputs, {"sum": 2 * shared(left) + right})
    batch = {"left": IMAGES, "right": IMAGES[::-1].copy()}

    copy = for_export(model, {"left": (8, 8, 2), "right": (8, 8, 2)})
    expected = model(batch)["sum"]
    shared.kernel.assign(0 * shared.kernel)
    assert_close(copy(batch)["sum"], expected)
    assert (len(copy.weights), copy.input["left"].shape) == (len(model.weights), (None, 8, 8, 2))
    assert (shared.method, copy.get_layer("shared").method) == ("fft", "matrix")


@pytest.mark.parametrize("input_shape", [None, (8, 8, 2)])
def test_subclassed_models(input_shape, tmp_path):
    model = Subclassed()
    expected = model(IMAGES)
    copy = for_export(model, input_shape)
    assert_close(litert(copy, tmp_path)(IMAGES), expected)
    assert (len(model.losses), copy.losses) == (1, [])


def test_a_call_of_the_users_own_is_kept():
    class Rescaled(keras.Sequential):
        def call(self, x, training=None):
            return super().call(x / 255, training=training)

    class WithTrainingHead(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.head, self.extra = layers.Dense(2), layers.Dense(2)

        def call(self, x, training=False):
            return self.head(x) + (self.extra(x) if training else 0)

    for model in Rescaled([keras.Input((8, 8, 2)), layers.Conv2D(4, 3)]), WithTrainingHead():
        model(IMAGES, training=True)
        model(IMAGES)
        assert_close(for_export(model, (8, 8, 2))(IMAGES), model(IMAGES))


def test_a_layer_that_is_built_on_its_first_call_keeps_its_weights():
    class Lazy(keras.Layer):
        def build(self, input_shape):
            self.dense = layers.Dense(2)

        def compute_output_shape(self, input_shape):
            return input_shape

        def call(self, x):
            return self.dense(x)

    model = keras.Sequential([keras.Input((8, 8, 2)), Lazy()])
    expected = model(IMAGES)
    assert_close(for_export(model)(IMAGES), expected)


def test_a_model_whose_arguments_would_be_lost_is_refused():
    class Scaled(keras.Model):
        def __init__(self, scale=1.0, **kwargs):
            super().__init__(**kwargs)
            self.scale = scale

        def call(self, x):
            return self.scale * x

    class WithConfig(Scaled):
        def get_config(self):
            return {"scale": self.scale}

    lost, kept = Scaled(3.0, name="scaled"), WithConfig(3.0)
    assert_close(lost(IMAGES), kept(IMAGES))
    with pytest.raises(ValueError, match="cannot copy 'scaled'.*`get_config`"):
        for_export(lost)
    assert_close(for_export(kept)(IMAGES), 3 * IMAGES)


def test_unregistered_activations_and_vocabularies_are_copied():
    def double(x):
        return 2 * x

    lookup, words = layers.IntegerLookup(output_mode="one_hot"), np.array([[7], [3]])
    lookup.adapt(words)
    stack = [lookup, layers.Dense(3, double), layers.Dense(3, tf.nn.leaky_relu)]
    model = keras.Sequential([keras.Input((1,), dtype="int64"), *stack])
    assert_close(for_export(model)(words), model(words))


def test_large_positive_maps_keep_their_precision():
    model = keras.Sequential([keras.Input((384, 384, 2)), GID(mix=None, boundary="neumann")])
    maps = np.random.default_rng(0).random((1, 384, 384, 2), "float32")
    assert_close(for_export(model)(maps), model(maps), 1e-4)


def test_mixed_precision_becomes_float32():
    policy = {"dtype": "mixed_float16"}
    stack = [layers.Conv2D(4, 3, **policy), GID(**policy)]
    model = keras.Sequential([keras.Input((8, 8, 2)), *stack])
    outputs = for_export(model)(IMAGES)
    assert keras.ops.dtype(outputs) == "float32"
    assert_close(outputs, keras.ops.cast(model(IMAGES), "float32"), 5e-3)


def test_bad_input_is_named():
    class NoConfig(layers.Identity):
        def __init__(self, setting):
            super().__init__(name="odd")

    model = keras.Sequential([keras.Input((None, 8, 2)), LI()])
    for shape in [(8, 9, 2), (1, 8, 8, 2), (8, 8), 8]:
        with pytest.raises(ValueError, match=r"`input_shape`.*\(None, 8, 2\)"):
            for_export(model, shape)
    with pytest.raises(ValueError, match="at most 4096 pixels a side"):
        for_export(model, (5000, 8, 2))
    with pytest.raises(ValueError, match="must be a built Keras model"):
        for_export(keras.Sequential([GID()]))
    with pytest.raises(ValueError, match="cannot copy 'odd'.*`get_config`"):
        for_export(keras.Sequential([keras.Input((2,)), NoConfig(object())]))


def test_the_callers_custom_objects_are_used():
    class Setting:
        def get_config(self):
            return {}

        @classmethod
        def from_config(cls, config):
            return cls()

    class WithSetting(layers.Identity):
        def get_config(self):
            return super().get_config() | {
                "setting": keras.saving.serialize_keras_object(Setting())
            }

        @classmethod
        def from_config(cls, config):
            keras.saving.deserialize_keras_object(config.pop("setting"))
            return cls(**config)

    model = keras.Sequential([keras.Input((8, 8, 2)), WithSetting()])
    with pytest.raises(ValueError, match="cannot copy"):
        for_export(model)
    with keras.saving.custom_object_scope({"Setting": Setting}):
        assert_close(for_export(model)(IMAGES), IMAGES)


def test_a_config_keeps_the_order_of_its_dicts_and_shares_no_layer():
    class Scaled(keras.Layer):
        def __init__(self, factors, inner, **kwargs):
            super().__init__(**kwargs)
            self.factors, self.inner = factors, inner

        def call(self, x):
            return keras.ops.concatenate([self.inner(x) * f for f in self.factors.values()], -1)

        def get_config(self):
            return {"factors": dict(self.factors), "inner": self.inner}

    inner = layers.Conv2D(2, 3, kernel_regularizer=FBR())
    model = keras.Sequential([keras.Input((8, 8, 2)), Scaled({"z": 1.0, "a": 2.0}, inner)])
    assert_close(for_export(model)(IMAGES), model(IMAGES))
    assert len(model.losses) == 1
