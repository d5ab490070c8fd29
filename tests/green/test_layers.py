"""The layers as Keras parts: mixes, shapes, dtypes, saving and errors."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_fbr
from keras_fbr import GI, GID, GIS, LI, GreenFunctionConv
from tests.green import oracles
from tests.green.cases import METHODS, NAMES, inputs, noise, unmixed
from tests.support import assert_close, to_numpy, value_and_gradient

each_method = pytest.mark.parametrize("method", METHODS)


def dtype_of(tensor):
    return keras.backend.standardize_dtype(tensor.dtype)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("size", [(5, 4), (3, 4, 2)])
@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize(
    ("settings", "available"),
    [
        ({}, 12),
        ({"filters": 6}, 5),
        ({"filters": 6, "channels": 5}, 7),
        ({"mix": "scale"}, 12),
        ({"mix": "scale", "channels": 12}, 13),
        ({"mix": None, "channels": 12}, 17),
        ({"mix": None, "channels": 12}, 12),
    ],
)
def test_mix_filters_and_channels(settings, available, name, size, data_format):
    def laid_out(x):
        return np.moveaxis(x, -1, 1) if data_format == "channels_first" else x

    x = noise(2, *size, available)
    layer = getattr(keras_fbr, name)(data_format=data_format, **settings)
    symbolic = layer(keras.Input(laid_out(x).shape[1:]))
    mixed, rest = np.split(x, [settings.get("channels", available)], -1)
    assert len(layer.weights) == (layer.mix is not None)
    if layer.mix:
        kernel = noise(*layer.kernel.shape, seed=1)
        layer.kernel.assign(kernel)
        mixed = mixed @ kernel if layer.mix == "full" else mixed * kernel
    solved = oracles.layer(name, mixed, pad=4)
    if "filters" in settings:
        assert solved.shape[-1] == settings["filters"]
    expected = laid_out(np.concatenate([solved, rest], -1))
    assert_close(layer(laid_out(x)), expected)
    assert symbolic.shape == (None, *expected.shape[1:])


def every_layer(shape):
    return keras.Sequential(
        [
            keras.Input(shape),
            GID(filters=6, padding=2, method="fft", mix_regularizer="l2"),
            GI(mix="scale", channels=4, boundary="neumann"),
            LI(filters=6, boundary="dirichlet", mix_initializer="he_normal"),
            GIS(mix=None, padding=0, method="matrix"),
            GreenFunctionConv(),
        ]
    )


@pytest.mark.core
@pytest.mark.parametrize("jit_compile", [False, True])
def test_trains_saves_and_resumes(jit_compile, tmp_path):
    if jit_compile and keras.backend.backend() == "torch":
        pytest.skip("torch.compile needs a C++ compiler and minutes")
    keras.utils.set_random_seed(0)
    model, x, y = every_layer((6, 5, 3)), noise(6, 6, 5, 3), np.zeros((6, 6, 5, 2))
    model.compile(keras.optimizers.Adam(1e-2), "mse", jit_compile=jit_compile)
    assert model.jit_compile == jit_compile
    before = model.get_weights()
    losses = model.fit(x, y, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert all(np.any(a != b) for a, b in zip(before, model.get_weights(), strict=True))

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [layer.get_config() for layer in loaded.layers] == [
        layer.get_config() for layer in model.layers
    ]
    assert_close(loaded.predict(x, verbose=0), model(x))
    for each in (model, loaded):
        each.train_on_batch(x, y)
    assert_close(loaded(x), model(x))


def test_subclassed_model():
    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.gid, self.gi = GID(), GI(mix=None)

        def call(self, x):
            return self.gi(self.gid(x))

    model, x = Network(), noise(4, 6, 6, 4)
    model.compile("sgd", "mse")
    model.fit(x, np.zeros((4, 6, 6, 2)), verbose=0)
    field = oracles.layer("GID", x @ to_numpy(model.gid.kernel), pad=4)
    assert_close(model.predict(x, verbose=0), oracles.layer("GI", field, pad=4))


@pytest.mark.core
@each_method
@pytest.mark.parametrize("name", ["LI", "GID"])
def test_empty_batch(name, method):
    layer, x = getattr(keras_fbr, name)(method=method), noise(0, 6, 4, 2)
    assert tuple(layer(x).shape) == x.shape
    assert value_and_gradient(lambda x: ops.sum(layer(x)), x)[1].shape == x.shape


@pytest.mark.core
@each_method
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("name", ["LI", "GID"])
def test_half_precision_solves_in_float32(name, policy, method):
    half = policy.removeprefix("mixed_")
    x = ops.cast(1000 * inputs(name, (200, 200), batch=1), half)
    layer = getattr(keras_fbr, name)(mix="scale", method=method, dtype=policy)
    y = layer(x)
    wide = half == "float16" and name == "LI"
    assert dtype_of(y) == layer(keras.Input(x.shape[1:])).dtype == ("float32" if wide else half)
    expected = oracles.layer(name, to_numpy(ops.cast(x, "float32")), pad=4)
    assert not wide or np.abs(expected).max() > np.finfo("float16").max
    assert_close(ops.cast(y, "float32"), expected, 1e-4 if wide else 2**-8)


def test_a_potential_too_large_for_float16_passes_between_layers():
    x = 1e6 * inputs("LI", (8, 8))
    assert_close(LI(mix="scale", dtype="mixed_float16")(x), oracles.layer("LI", x, pad=4))


@pytest.mark.core
@each_method
@pytest.mark.parametrize("boundary", ["padded", "neumann"])
@pytest.mark.parametrize(("name", "count"), [("GID", 2), ("GIS", 1)])
def test_float64(name, count, boundary, method, float64):
    x = inputs(name, (4, 6), count).astype("float64") / 3
    settings = {"boundary": boundary, "method": method, "dtype": "float64"}
    layer = getattr(keras_fbr, name)(mix_initializer="identity", **settings)
    y = layer(ops.convert_to_tensor(x, "float64"))
    assert dtype_of(y) == "float64"
    assert_close(y, oracles.layer(name, x, oracles.dense, boundary=boundary, pad=4), 1e-12)


@pytest.fixture
def float64():
    if not hasattr(keras.config, "x64_mode"):
        pytest.skip("Keras has a 64-bit mode from 3.16 on")
    mode = keras.config.x64_mode()
    keras.config.set_x64_mode("explicit_x64")
    yield
    keras.config.set_x64_mode(mode)


@pytest.mark.core
def test_float64_runs_where_keras_caps_it_at_32_bits():
    x = inputs("GID", (4, 6))
    assert_close(
        GID(mix_initializer="identity", dtype="float64")(x), oracles.layer("GID", x, pad=4)
    )


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (GID, (8, 8, 3), "multiple of 2, to hold x and y.*Set `filters`.*Received: 3"),
        (GI, (4, 4, 4, 4), "multiple of 3"),
        (GIS, (8, 8, 4), "multiple of 3, to hold an image"),
        (lambda: GID(filters=5), (8, 8, 4), "`filters` must be a multiple of 2"),
        (lambda: GID(channels=3), (8, 8, 4), "`channels` must be a multiple of 2"),
        (lambda: GID(channels=6), (8, 8, 4), "at most the input's 4"),
        (GID, (8, 4), "rank 4.*Received: shape \\(None, 8, 4\\)"),
        (GreenFunctionConv, (2, 2, 2, 2, 2), "rank 4"),
        (LI, (8, 8, None), "known, positive number of channels"),
        (lambda: GID(boundary="neumann"), (1, 1, 2), "zero for every input"),
        (lambda: GreenFunctionConv(padding=0), (1, 1, 1, 2), "zero for every input"),
        (lambda: LI(method="matrix"), (5000, 8, 1), "at most 4096"),
        (lambda: GID(boundary="dirichlet"), (8, 8, 2), "n \\+ 1 values"),
        (lambda: GID(boundary="wrap"), (8, 8, 2), "`boundary` must be one of"),
        (lambda: GID(method="dct"), (8, 8, 2), "`method` must be one of"),
        (lambda: GID(mix=True), (8, 8, 2), "`mix` must be one of"),
        (lambda: GID(data_format="NHWC"), (8, 8, 2), "`data_format` must be one of"),
        (lambda: GID(padding="same"), (8, 8, 2), "`padding` must be an integer"),
        (lambda: GID(padding=-1), (8, 8, 2), "`padding` must be an integer"),
        (lambda: GID(padding=10**6), (8, 8, 2), "`padding` must be at most"),
        (lambda: GID(filters=0), (8, 8, 2), "`filters` must be an integer"),
        (lambda: GID(4, mix="scale"), (8, 8, 2), "`filters` needs `mix='full'`"),
        (lambda: GID(mix=None, mix_regularizer="l2"), (8, 8, 2), "need weights"),
    ],
)
def test_bad_input_is_named(make, shape, message):
    with pytest.raises(ValueError, match=message):
        make()(keras.Input(shape))


def test_gis_of_one_pixel_is_its_image():
    x = noise(2, 1, 1, 3)
    assert_close(unmixed("GIS", boundary="neumann")(x), x[..., :1])


@pytest.mark.core
@pytest.mark.parametrize(("size", "method"), [((6, 5), "fft"), ((None, None), "auto")])
def test_exports_from_this_backend(size, method, tmp_path):
    if keras.backend.backend() == "torch":
        pytest.skip("Keras needs torch-xla to write a SavedModel from PyTorch")
    import tensorflow as tf

    model = keras.Sequential([keras.Input((*size, 4)), GID(method=method), GI()])
    model.export(tmp_path / "served", verbose=False)
    served, x = tf.saved_model.load(tmp_path / "served"), noise(3, 6, 5, 4)
    assert_close(served.serve(x).numpy(), model(x))


@pytest.mark.core
@pytest.mark.skipif(keras.backend.backend() != "torch", reason="only PyTorch has autocast")
def test_torch_autocast_does_not_reach_the_solve():
    import torch

    x = 1000 * inputs("LI", (64, 64))
    with torch.autocast("cpu", dtype=torch.float16):
        assert_close(LI(mix=None, method="matrix")(x), oracles.layer("LI", x, pad=4))
