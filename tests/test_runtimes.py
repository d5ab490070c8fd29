"""Exported files give Keras's answers in SavedModel, LiteRT, ONNX Runtime and OpenVINO."""

import keras
import pytest
from keras import layers, ops

from benchmarks.runtimes import RUNTIMES, saved_model
from keras_fbr import FBR, GI, GID, GIS, LI, GreenFunctionConv, for_export
from tests.green.cases import noise
from tests.support import assert_close


def every_layer(**options):
    return [
        GreenFunctionConv(**options),
        LI(2, **options),
        GI(**options),
        GID(**options),
        GIS(2, **options),
    ]


def other_settings():
    return [
        GreenFunctionConv(boundary="dirichlet", method="fft"),
        GID(padding=0, mix="scale"),
        GI(boundary="neumann", mix=None, channels=2),
        GIS(1, boundary="neumann", method="fft"),
    ]


def side_by_side(shape, branches):
    """Return a model that joins the branches' outputs, and the channel at which each ends."""
    keras.utils.set_random_seed(0)
    images = keras.Input(shape)
    convolution = layers.Conv2D if len(shape) == 3 else layers.Conv3D
    x = convolution(6, 3, padding="same", kernel_regularizer=FBR(bank="dct"))(images)
    outputs = [branch(x) for branch in branches]
    ends = ops.cumsum([output.shape[-1] for output in outputs])
    return keras.Model(images, layers.Concatenate()(outputs)), [int(end) for end in ends]


def assert_serves(run, model, ends, shapes):
    for x in (noise(*shape).astype("float32") for shape in shapes):
        served, expected = run(x), model(x)
        # Branch by branch, since a potential would dwarf a gradient.
        for start, end in zip([0, *ends], ends, strict=False):
            assert_close(served[..., start:end], expected[..., start:end])


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("shape", [(13, 10, 1), (224, 224, 1), (6, 7, 8, 1)], ids=str)
def test_plain_export_with_default_settings(runtime, shape, tmp_path):
    model, ends = side_by_side(shape, every_layer())
    assert_serves(runtime(model, tmp_path), model, ends, [(1, *shape), (3, *shape)])


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("shape", [(9, 12, 1), (300, 420, 1)], ids=str)
def test_for_export_serves_any_settings_and_size(runtime, shape, tmp_path):
    model, ends = side_by_side((None, None, 1), every_layer() + other_settings())
    run = runtime(for_export(model, shape), tmp_path)
    assert_serves(run, model, ends, [(1, *shape), (2, *shape)])


def test_saved_model_of_for_export_keeps_sizes_open(tmp_path):
    model, ends = side_by_side((None, None, 1), every_layer() + other_settings())
    run = saved_model(for_export(model), tmp_path)
    assert_serves(run, model, ends, [(1, 9, 12, 1), (3, 70, 31, 1)])
    assert b"FFT" not in (tmp_path / "served/saved_model.pb").read_bytes()
