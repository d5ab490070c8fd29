import json

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_fbr import FBR, BankInitializer, Combined, Orthogonality, banks
from keras_fbr.regularizers import nearest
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
from tests.support import assert_close, gradient, run_python, to_numpy, value_and_gradient

core = pytest.mark.core


def assert_matches(regularizer, kernel, value, slope):
    actual_value, actual_slope = value_and_gradient(regularizer, kernel)
    assert actual_value == pytest.approx(value, rel=1e-4)
    assert_close(actual_slope, slope)


@core
@pytest.mark.parametrize("match", ["exact", "scaled"])
@pytest.mark.parametrize(
    ("shape", "name"), [((7, 7, 3, 4), "gabor+lm"), ((4, 3, 2), "dct"), ((2, 3, 2, 2, 15), "dct")]
)
def test_fbr_is_equation_12(shape, name, match):
    kernel = normal(*shape)
    bank = banks.get(name, shape[:-2]) * np.sqrt(2 / (shape[-2] + shape[-1]))
    distance, distance_slope = algorithm_1(kernel, bank, match == "scaled")
    error, error_slope = equation_11(kernel.reshape(-1, shape[-1]))
    slope = 0.5 * distance_slope + 0.2 * error_slope.reshape(shape)
    assert_matches(FBR(0.5, 0.2, name, match), kernel, 0.5 * distance + 0.2 * error, slope)


@core
@pytest.mark.parametrize("match", ["exact", "scaled"])
def test_a_large_dct_bank_is_searched_by_axis_and_never_built(match, monkeypatch):
    kernel = normal(5, 6, 7, 2, 3)
    expected = algorithm_1(kernel, 0.5 * banks.dct((5, 6, 7)), match == "scaled")
    monkeypatch.delattr(banks.Bank, "filters")
    assert_matches(FBR(1.0, bank="auto", match=match, amplitude=0.5), kernel, *expected)


def test_a_step_without_xla_holds_none():
    import tensorflow as tf

    step = tf.function(gradient(FBR(1.0, 1.0)), autograph=False)
    graph = str(step.get_concrete_function(normal(3, 3, 2, 2)).graph.as_graph_def())
    assert "ArgMax" in graph
    assert "Xla" not in graph


@settings(max_examples=8)
@given(
    shape=st.tuples(st.integers(1, 4), st.integers(2, 5), st.integers(1, 4), st.integers(1, 4)),
    count=st.integers(1, 20),
    scale=st.sampled_from([1e-8, 1.0, 1e6]),
    scaled=st.booleans(),
)
def test_an_array_is_used_as_given_at_any_scale(shape, count, scale, scaled):
    kernel, bank = scale * normal(*shape), scale * normal(count, *shape[:2], seed=1)
    regularizer = FBR(1.0, bank=bank, match="scaled" if scaled else "exact")
    assert_matches(regularizer, kernel, *algorithm_1(kernel, bank, scaled))


@core
@pytest.mark.parametrize("match", ["exact", "scaled"])
def test_searching_in_uneven_blocks_changes_nothing(monkeypatch, match):
    monkeypatch.setattr(nearest, "SCORES_PER_BLOCK", 100)
    kernel, bank = normal(3, 3, 5, 7), normal(11, 3, 3, seed=2)
    expected = algorithm_1(kernel, bank, match == "scaled")
    assert_matches(FBR(1.0, bank=bank, match=match), kernel, *expected)


@core
def test_a_large_kernel_finds_the_same_filters_as_a_plain_search():
    kernel, bank = normal(3, 3, 130, 131), normal(256, 3, 3, seed=1).astype("float64")
    rows = bank.reshape(256, 9)
    expected = np.argmin((rows**2).sum(1) - 2 * kernel.reshape(9, -1).T @ rows.T, axis=1)
    assert (to_numpy(FBR(bank=bank).nearest(kernel)[0]).ravel() == expected).mean() > 0.9998


def test_amplitude_multiplies_names_and_arrays():
    kernel = normal(3, 3, 2, 2)
    for bank in ("lm", normal(4, 3, 3, seed=1)):
        expected = algorithm_1(kernel, 2.5 * banks.get(bank, 3))
        assert_matches(FBR(1.0, bank=bank, amplitude=2.5), kernel, *expected)


def test_one_instance_serves_several_sizes_and_is_exactly_zero_on_the_bank():
    regularizer = FBR(1.0)
    for size in (3, 5, 7):
        bank = banks.get("gabor+lm", size)
        kernel = np.moveaxis(bank, 0, -1)[..., None] * np.sqrt(2 / (len(bank) + 1))
        value, slope = value_and_gradient(regularizer, kernel.astype("float32"))
        assert value == 0
        assert not slope.any()


@core
def test_ties_go_to_the_first_filter():
    zeros = np.zeros((5, 5, 1, 1), "float32")
    _, slope = value_and_gradient(FBR(1.0), zeros)
    assert_close(slope[..., 0, 0], -2 * banks.gabor(5)[0])


@core
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_diverged_kernel_gives_a_penalty_that_shows_it(value):
    kernel = normal(3, 3, 2, 2)
    kernel[0, 0, 0, 0] = value
    assert not np.isfinite(to_numpy(FBR()(kernel)))


def test_a_zero_filter_in_a_scaled_bank_is_harmless():
    kernel, bank = normal(3, 3, 2, 2), normal(2, 3, 3, seed=1)
    regularizer = FBR(1.0, bank=[np.zeros((3, 3)), *bank], match="scaled")
    assert_matches(regularizer, kernel, *algorithm_1(kernel, bank, scaled=True))


@core
def test_second_derivatives():
    kernel, direction = normal(3, 3, 2, 3), normal(3, 3, 2, 3, seed=1)
    w, v = kernel.reshape(-1, 3).astype("float64"), 1e-6 * direction.reshape(-1, 3)
    curvature = (equation_11(w + v)[1] - equation_11(w - v)[1]).reshape(kernel.shape) / 2e-6
    slope, along = gradient(FBR(1.0, 1.0)), keras.ops.convert_to_tensor(direction)
    _, actual = value_and_gradient(lambda x: keras.ops.sum(slope(x) * along), kernel)
    assert_close(actual, 2 * direction + curvature)


@core
@pytest.mark.parametrize("shape", [(6, 4), (4, 6), (2, 2, 1, 7)])
def test_the_three_kinds_of_orthogonality(shape):
    kernel = normal(*shape)
    w = kernel.reshape(-1, shape[-1])
    (columns, column_slope), (rows, row_slope) = equation_11(w), equation_11(w.T)
    expected = {
        "frobenius": (columns, column_slope),
        "so": (columns**2, 2 * columns * column_slope),
        "dso": (columns**2 + rows**2, 2 * columns * column_slope + 2 * rows * row_slope.T),
    }
    for kind, (value, slope) in expected.items():
        assert_matches(Orthogonality(0.5, kind), kernel, value / 2, slope.reshape(shape) / 2)


@core
@pytest.mark.parametrize("regularizer", [Orthogonality(1.0), FBR(0.0, 1.0)])
def test_the_gradient_is_finite_at_an_orthogonal_kernel(regularizer):
    value, slope = value_and_gradient(
        regularizer, np.eye(9, 4, dtype="float32").reshape(3, 3, 1, 4)
    )
    assert value == 0
    assert not slope.any()


def test_combined_is_the_sum():
    kernel = normal(3, 3, 2, 2)
    distance, slope = algorithm_1(kernel, banks.dct(3))
    both = Combined(FBR(1.0, bank=banks.dct(3)), None, Combined("l2"))
    assert_matches(both, kernel, distance + 0.01 * np.sum(kernel**2), slope + 0.02 * kernel)


@core
@pytest.mark.parametrize(
    ("policy", "jit_compile"), [("mixed_float16", False), ("mixed_bfloat16", True)]
)
def test_a_training_step_follows_the_gradient(set_policy, policy, jit_compile):
    set_policy(policy)
    model = small_model(FBR(0.5, 0.2, amplitude=1.0))
    kernel = model.get_weights()[0]
    # Compiling for PyTorch takes a minute and a C++ compiler.
    jit_compile = jit_compile and keras.backend.backend() != "torch"
    model.compile(keras.optimizers.SGD(0.1), no_loss, jit_compile=jit_compile)
    model.fit(IMAGES, TARGETS, verbose=0)
    slope = 0.5 * algorithm_1(kernel, banks.get("gabor+lm", 5))[1]
    slope += 0.2 * equation_11(kernel.reshape(-1, 3))[1].reshape(kernel.shape)
    assert_close(model.get_weights()[0], kernel - 0.1 * slope)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_result_is_floatx_and_does_not_overflow(dtype):
    kernel = (1000 * normal(3, 3, 2, 2)).astype(dtype)
    for regularizer in (FBR(1.0, 1.0), Orthogonality(1.0, "dso")):
        value = to_numpy(regularizer(kernel))
        assert value.dtype == "float32"
        assert value == pytest.approx(to_numpy(regularizer(kernel.astype("float32"))), rel=1e-5)


def test_the_search_hides_its_constant_column_from_xla():
    """Without the barrier, one start in four of a model with many kernels ends in a segfault."""
    import tensorflow as tf

    step = tf.function(FBR().__call__, jit_compile=True, autograph=False)
    assert "opt-barrier" in step.experimental_get_compiler_ir(normal(3, 3, 2, 2))("hlo")


def test_a_float64_model_trains(set_policy):
    set_policy("float64")
    model = small_model(FBR(1.0, 1.0))
    model.compile("sgd", no_loss)
    before = penalty_of(model)
    assert model.train_on_batch(IMAGES, TARGETS) == pytest.approx(before)
    assert penalty_of(model) < before


@core
def test_a_saved_model_keeps_its_bank_and_resumes_training(tmp_path):
    fbr = FBR(0.1, 0.2, normal(4, 5, 5), "scaled", 2.0)
    model = small_model(Combined(fbr, Orthogonality(0.1, "dso"), "l1"))
    model.compile("adam", "mse")
    model.train_on_batch(IMAGES, TARGETS)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert penalty_of(loaded) == penalty_of(model)
    for each in (model, loaded):
        each.train_on_batch(IMAGES, TARGETS)
    assert_close(loaded(IMAGES), model(IMAGES), 1e-6)
    assert len(model.weights) == 4


def test_importing_is_light_and_enough_to_load_a_model(tmp_path):
    model = small_model(FBR(0.1, 0.2, normal(4, 5, 5)))
    model.save(tmp_path / "model.keras")
    script = """if True:
        import sys, keras
        before = set(sys.modules)
        import keras_fbr
        added = {name.split(".")[0] for name in set(sys.modules) - before}
        assert not added & {"matplotlib", "scipy", "tensorflow_datasets", "safetensors"}, added
        print(float(sum(keras.saving.load_model(sys.argv[1]).losses)))
    """
    printed = run_python("-c", script, tmp_path / "model.keras")
    assert float(printed) == pytest.approx(penalty_of(model))


def test_an_exported_model_holds_no_penalty_and_needs_no_xla(tmp_path):
    model = small_model(FBR(0.1, 0.2))
    model.compile("sgd", "mse")
    model.train_on_batch(IMAGES, TARGETS)
    model.export(tmp_path, verbose=False)
    assert b"XlaMustCompile" not in (tmp_path / "saved_model.pb").read_bytes()


@pytest.mark.parametrize(
    "original",
    [
        FBR(np.float32(0.5), 0.25, normal(2, 3, 3), "scaled", 2, output_axis=(-2, -1)),
        Orthogonality(0.5, "so", output_axis=-2),
        BankInitializer(normal(2, 3, 3), seed=3),
    ],
)
def test_configs_survive_json(original):
    text = json.dumps(keras.saving.serialize_keras_object(original))
    assert keras.saving.deserialize_keras_object(json.loads(text)).get_config() == (
        original.get_config()
    )


def test_changing_the_array_later_does_not_change_the_bank():
    bank = np.ones((1, 3, 3))
    regularizer = FBR(1.0, bank=bank)
    bank[:] = 0
    assert to_numpy(regularizer(np.ones((3, 3, 1, 1), "float32"))) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strength": -1e-4}, "`strength` must be.*zero or more"),
        ({"strength": np.nan}, "`strength` must be"),
        ({"orthogonality": "1e-2"}, "`orthogonality` must be"),
        ({"bank": "gabor+sobel"}, "'gabor', 'lm', 'gaussian', 'dct'.*gabor\\+sobel"),
        ({"bank": np.zeros((0, 3, 3))}, "must not be empty"),
        ({"bank": np.ones(9)}, r"\(count, \*size\)"),
        ({"bank": [[[1, 2]], [[3, np.inf]]]}, "finite. Remove filter 1"),
        ({"bank": np.ones((2, 3, 3), complex)}, "real"),
        ({"bank": [np.ones((3, 3)), np.ones((5, 5))]}, "of one size"),
        ({"bank": None}, "`bank` must be"),
        ({"match": "nearest"}, "`match` must be"),
        ({"amplitude": 0}, "`amplitude` must be"),
        ({"output_axis": 0}, "`output_axis` must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        FBR(**arguments)


@pytest.mark.parametrize(
    ("regularizer", "shape", "message"),
    [
        (FBR(bank=np.ones((2, 3, 3))), (5, 5, 1, 1), r"size \(3, 3\).*size \(5, 5\)"),
        (FBR(), (8, 4), "Dense"),
        (FBR(), (1, 1, 8, 4), "1×1"),
        (FBR(), (5, 8, 4), 'Use `bank="dct"`'),
        (FBR(), (2, 2, 2, 2, 2, 2), "one to three sides"),
        (Orthogonality(1.0), (8,), "rank 2 or more"),
    ],
)
def test_kernels_that_do_not_fit_are_refused(regularizer, shape, message):
    with pytest.raises(ValueError, match=message):
        regularizer(normal(*shape))
