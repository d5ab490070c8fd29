"""Exported files give Keras's answers in SavedModel, LiteRT, ONNX Runtime and OpenVINO."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers, ops
from tensorflow.python.eager import context as eager_context

from benchmarks.runtimes import RUNTIMES, litert, load_litert, saved_model
from keras_fbr import FBR, GI, GID, GIS, LI, GreenFunctionConv, Reconstruct, export_int8, for_export
from tests.green.cases import noise
from tests.support import assert_close


def other_settings():
    return [
        GreenFunctionConv(boundary="dirichlet", method="fft"),
        GID(padding=0, mix="scale"),
        GI(boundary="neumann", mix=None, channels=2),
        GIS(1, boundary="neumann", method="fft"),
        GID(2, boundary=("periodic", "neumann"), spacing=(1, 2), learn_screening=True),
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


def assert_serves(run, model, ends, shapes, tolerance=1e-4):
    for x in (noise(*shape).astype("float32") for shape in shapes):
        served, expected = run(x), model(x)
        # Branch by branch, since a potential would dwarf a gradient.
        for start, end in zip([0, *ends], ends, strict=False):
            assert_close(served[..., start:end], expected[..., start:end], tolerance)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "shape", [pytest.param((13, 10, 1), marks=pytest.mark.slow), (299, 60, 1)], ids=str
)
def test_plain_export_of_any_settings(runtime, shape, tmp_path):
    model, ends = side_by_side(shape, [GID(), GIS(2), *other_settings()])
    assert_serves(runtime(model, tmp_path), model, ends, [(1, *shape), (2, *shape)])


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "shape",
    [pytest.param((6, 7, 8, 1), marks=pytest.mark.slow), (5, 50, 4, 1), (1024, 299, 1)],
    ids=str,
)
def test_plain_export_of_volumes_and_of_the_largest_size(runtime, shape, tmp_path):
    model, ends = side_by_side(shape, [GID()])
    assert_serves(runtime(model, tmp_path), model, ends, [(1, *shape)])


def test_for_export_fixes_a_size_and_serves_longer_sides(tmp_path):
    model, ends = side_by_side((None, None, 1), [GID(boundary="neumann")])
    run = litert(for_export(model, (1100, 9, 1)), tmp_path)
    assert_serves(run, model, ends, [(2, 1100, 9, 1)])


def test_saved_model_of_for_export_keeps_sizes_open(tmp_path):
    model, ends = side_by_side((None, None, 1), [GID(), LI(boundary="dirichlet")])
    run = saved_model(for_export(model), tmp_path)
    assert_serves(run, model, ends, [(1, 9, 12, 1), (3, 70, 31, 1)])


def test_parallel_branches_of_a_saved_model_run_under_xla(tmp_path):
    """XLA's FFT would hang there, though not on every run. So the program must hold none."""
    model, ends = side_by_side((320, 320, 1), [GID() for _ in range(4)])
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    run = tf.function(served.serve, jit_compile=True)
    assert " fft(" not in run.experimental_get_compiler_ir(noise(1, 320, 320, 1))("hlo")
    assert_serves(run, model, ends, [(1, 320, 320, 1)])


def test_tensorflow_itself_serves_by_the_fft_where_that_is_faster(tmp_path):
    model, _ = side_by_side((504, 504, 1), [GID()])
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for run in (served.serve, model.predict_on_batch):
        with eager_context.collect_graphs(optimized=True) as graphs:
            run(noise(1, 504, 504, 1))
        graph = graphs[-1]
        called = {node.attr["f"].func.name for node in graph.node if "f" in node.attr}
        bodies = [f.node_def for f in graph.library.function if f.signature.name in called]
        assert any("FFT2D" in node.op for nodes in [graph.node, *bodies] for node in nodes)


def quantizable(side):
    branches = [GID(), GID(boundary="neumann"), GI(), LI(boundary="dirichlet")]
    return side_by_side((side, side, 1), branches)


@pytest.mark.parametrize(("side", "types"), [(48, []), (128, []), (48, [tf.float16])])
def test_quantized_weights_leave_the_solve_alone(side, types, tmp_path):
    model, ends = quantizable(side)
    settings = {
        "optimizations": [tf.lite.Optimize.DEFAULT],
        "target_spec": {"supported_types": types},
    }
    assert_serves(litert(model, tmp_path, **settings), model, ends, [(1, side, side, 1)], 0.01)


@pytest.mark.parametrize(("side", "boundary"), [(28, "padded"), (128, "neumann")])
def test_export_int8_quantizes_all_but_the_solve(side, boundary, tmp_path):
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(8, 3, activation="relu"), GID(boundary=boundary), layers.Conv2D(4, 3)]
    model = keras.Sequential([keras.Input((side, side, 1)), *stack])
    images = np.random.default_rng(0).random((4, side, side))
    export_int8(model, tmp_path / "model.tflite", images)
    x = images[..., None].astype("float32")
    assert_close(load_litert(tmp_path / "model.tflite")(x), model(x), 0.03)
    tensors = Interpreter(str(tmp_path / "model.tflite")).get_tensor_details()
    maps = [t for t in tensors if list(t["shape"][1:]) == [side - 4, side - 4, 4]]
    assert np.int8 in [t["dtype"] for t in maps]


@pytest.mark.parametrize("as_dict", [False, True])
def test_export_int8_tells_several_inputs_apart(as_dict, tmp_path):
    inputs = {name: keras.Input((8, 8, 2), name=name) for name in ("small", "large")}
    images = {"small": noise(4, 8, 8, 2), "large": 100 * noise(4, 8, 8, 2, seed=1)}
    pack = dict if as_dict else lambda parts: list(parts.values())
    small, large = (layers.Conv2D(2, 1)(x) for x in inputs.values())
    model = keras.Model(pack(inputs), GID()(100 * small + large))
    export_int8(model, tmp_path / "model.tflite", pack(images))
    run = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner("serving_default")
    assert_close(*run(**images).values(), model(pack(images)), 0.05)


def test_export_int8_names_bad_input(tmp_path):
    model = keras.Sequential([keras.Input((None, None, 2)), GID()])
    with pytest.raises(ValueError, match="`filepath` must end in"):
        export_int8(model, tmp_path / "model.keras", noise(1, 8, 8, 2))
    with pytest.raises(ValueError, match=r"known input sizes.*\(None, None, None, 2\)"):
        export_int8(model, tmp_path / "model.tflite", noise(1, 8, 8, 2))
    looping = keras.Sequential([keras.Input((8, 8, 2)), Reconstruct()])
    with pytest.raises(ValueError, match="cannot run `Reconstruct`"):
        export_int8(looping, tmp_path / "model.tflite", noise(1, 8, 8, 2))
    assert not list(tmp_path.iterdir())
