"""`reconstruct`, `clone` and `Reconstruct` against a direct solve."""

import keras
import numpy as np
import pytest
from keras import ops
from scipy import ndimage

from keras_fbr import Reconstruct, poisson
from tests.green import least_squares
from tests.green.cases import noise
from tests.support import assert_close, gradient, to_numpy, value_and_gradient


def weighted_sum(x, weights):
    return ops.sum(ops.multiply(x, weights))


def serpentine(size):
    mask = np.zeros(size, bool)
    mask[::2] = mask[1::4, -1] = mask[3::4, 0] = True
    return mask


def hard_cases(size):
    """Every mask with every kind of weights and of values, as the examples of one batch."""
    rng = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(rng.normal(size=size), 2) > 0
    rim = np.ones(size, bool)
    rim[(slice(1, -1),) * len(size)] = False
    masks = [rim & False, rim | True, rim, blobs, rng.random(size) < 0.6, serpentine(size)]
    shape = (*size, len(size))
    outlines = np.stack([blobs != np.roll(blobs, -1, -1 - a) for a in range(len(size))], -1)
    weights = [np.ones(shape), np.exp(2 * rng.normal(size=shape)), np.where(outlines, 1e-7, 1)]
    weights.append(rng.random(shape) < 0.7)
    points = rng.random(size) < 0.03
    confidences = [0 * points, 1e-6 * points, 1e4 * points, np.where(points | rim, np.inf, 0)]
    cases = [(m, w, c) for m in masks for w in weights for c in confidences]
    mask, weights, confidence = (np.array(x, "float32") for x in zip(*cases, strict=True))
    values = np.where(confidence > 0, 5 + noise(*confidence.shape), np.nan)
    return {
        "field": np.where(weights > 0, noise(*weights.shape, seed=1), np.nan),
        "values": values[..., None],
        "confidence": confidence[..., None],
        "weights": weights,
        "mask": mask[..., None],
    }


@pytest.mark.parametrize("size", [(11, 14), (3, 5, 4), (1, 9), (1, 1)], ids=str)
def test_hard_cases_equal_a_direct_solve_to_the_default_tolerance(size):
    arrays = hard_cases(size)
    actual, expected = poisson.reconstruct(**arrays), least_squares.reconstruct(**arrays)
    for own, right in zip(to_numpy(actual), expected, strict=True):
        assert_close(own, right, 1e-3)
    fixed = np.isinf(arrays["confidence"]) & (arrays["mask"] > 0)
    np.testing.assert_array_equal(to_numpy(actual)[fixed], arrays["values"][fixed])


def small_case(size=(3, 4), channels=2):
    """Fixed, soft and free pixels, and a part that the mask cuts off and nothing anchors."""
    rng, shape = np.random.default_rng(0), (1, *size, channels)
    confidence, mask = rng.uniform(0.1, 3, shape), np.ones(shape)
    confidence[:, 0, ..., 0, :], confidence[..., -1, :], mask[..., -2, :] = np.inf, 0, 0
    field = rng.normal(size=(1, *size, len(size) * channels))
    arrays = {"field": field, "values": rng.normal(size=shape), "confidence": confidence}
    arrays |= {"weights": rng.uniform(0.2, 2, field.shape), "mask": mask}
    return {name: x.astype("float32") for name, x in arrays.items()}


@pytest.mark.parametrize("size", [pytest.param((3, 4), marks=pytest.mark.core), (2, 2, 4)], ids=str)
def test_value_and_gradients_equal_finite_differences_of_a_direct_solve(size):
    arrays, spacing = small_case(size), (0.5, 2.0, 1.5)[: len(size)]
    probe = noise(*arrays["values"].shape)

    def oracle(name, index, step):
        changed = arrays[name].astype(float)
        changed[index] += step
        return np.sum(
            probe * least_squares.reconstruct(**arrays | {name: changed}, spacing=spacing)
        )

    for name in ("field", "values", "confidence", "weights"):

        def loss(x, name=name):
            return weighted_sum(poisson.reconstruct(**arrays | {name: x}, spacing=spacing), probe)

        value, slopes = value_and_gradient(loss, arrays[name])
        assert value == pytest.approx(oracle(name, 0, 0), rel=1e-4)
        # A first confidence in a loose part moves that part at a jump.
        indices = [i for i in np.ndindex(slopes.shape) if arrays[name][i] != 0][::3]
        expected = [(oracle(name, i, 1e-5) - oracle(name, i, -1e-5)) / 2e-5 for i in indices]
        assert_close(np.array([slopes[i] for i in indices]), np.array(expected), 1e-3)


@pytest.mark.parametrize("spacing", [1 / 64, pytest.param(1e-4, marks=pytest.mark.core)])
def test_gradients_where_the_anchors_are_weak_beside_the_weights(spacing):
    field, direction, probe = noise(1, 3, 4, 2), noise(1, 3, 4, 2, seed=1), 1 + noise(1, 3, 4, 1)
    values = np.full((1, 3, 4, 1), np.nan, "float32")
    values[0, 0, 0] = 1
    expected = least_squares.reconstruct(direction, 0, values == 1, spacing=spacing)
    slopes = gradient(
        lambda x: weighted_sum(poisson.reconstruct(x, values, spacing=spacing), probe)
    )
    found = np.sum(to_numpy(slopes(ops.convert_to_tensor(field))) * direction)
    assert found == pytest.approx(np.sum(probe * expected), rel=1e-3)


def test_weak_anchors_set_each_parts_constant():
    mask, values = np.arange(32) % 5 != 4, np.full((1, 32, 32, 1), np.nan, "float32")
    values[0, 16, ::5, 0] = np.arange(7)
    arguments = np.full((1, 32, 32, 2), 5e3, "float32"), values, ~np.isnan(values), 1, mask[:, None]
    expected = least_squares.reconstruct(*arguments, spacing=2e-4)
    assert_close(poisson.reconstruct(*arguments, spacing=2e-4), expected)
    pair = poisson.reconstruct(np.zeros((1, 1, 2, 2)), [[0, 10]], [[1, 99]], spacing=1e-6)
    assert_close(pair, np.full((1, 1, 2, 1), 9.9))


@pytest.mark.core
def test_second_derivatives():
    arrays = small_case()
    weights, direction = arrays.pop("weights"), noise(1, 3, 4, 4)

    def oracle(step):
        moved = weights + step * direction.astype(float)
        return np.sum(least_squares.reconstruct(**arrays, weights=moved) ** 2)

    slope = gradient(lambda w: ops.sum(poisson.reconstruct(**arrays, weights=w) ** 2))
    _, curvature = value_and_gradient(lambda w: weighted_sum(slope(w), direction), weights)
    expected = (oracle(1e-4) - 2 * oracle(0) + oracle(-1e-4)) / 1e-8
    assert np.sum(curvature * direction) == pytest.approx(expected, rel=2e-3)


def test_defaults_and_short_forms():
    field, values = noise(2, 6, 7, 4), noise(2, 6, 7, 2, seed=1)
    values[values < 1] = np.nan
    known, mask = ~np.isnan(values), noise(6, 7) > -1
    assert_close(poisson.reconstruct(field), poisson.integrate(field))
    assert_close(
        poisson.reconstruct(field, values), least_squares.reconstruct(field, values, known)
    )
    expected = least_squares.reconstruct(
        field, values, np.where(known, np.inf, 0), [1, 2, 3, 4], mask[..., None]
    )
    assert_close(poisson.reconstruct(field, values, np.inf, [1, 2, 3, 4], 255 * mask), expected)
    first = (np.moveaxis(x, -1, 1) for x in (field, values))
    weights = np.reshape([1, 2, 3, 4], (4, 1, 1))
    turned = poisson.reconstruct(*first, np.inf, weights, mask, data_format="channels_first")
    assert_close(turned, np.moveaxis(expected, -1, 1))
    masked = np.ma.array(np.nan_to_num(values), mask=~known)
    assert_close(poisson.reconstruct(field, masked), poisson.reconstruct(field, values))
    assert poisson.reconstruct(field[:0]).shape == (0, 6, 7, 2)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_any_scale_of_data_and_of_weights(scale):
    arrays = small_case()
    scaled = {name: np.float32(scale) * x for name, x in arrays.items()}
    assert_close(poisson.reconstruct(**scaled) / scale, least_squares.reconstruct(**arrays))


def test_float64_and_a_tighter_tolerance():
    arrays = {name: x.astype(float) for name, x in hard_cases((9, 8)).items()}
    actual = poisson.reconstruct(**arrays, tolerance=1e-7)
    assert_close(actual, least_squares.reconstruct(**arrays), 1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_iterations": 1}, "did not converge within max_iterations=1"),
        ({"weights": -1}, "`weights` must be finite, and zero or more"),
        ({"weights": np.inf}, "`weights` must be finite"),
        ({"confidence": -1}, "`confidence` must be zero or more"),
        ({"values": np.nan}, "`values` must be finite where they have confidence"),
        ({"values": 1j}, "`values` must hold real numbers"),
        ({"values": keras.Input((3, 4, 2))}, "`values` must hold values"),
        ({"values": None}, "`confidence` needs `values`"),
        ({"field": np.full((1, 3, 4, 4), np.nan)}, "`field` must be finite"),
        ({"mask": np.ones((4, 3))}, r"`mask` must broadcast to the shape \(1, 3, 4, 2\)"),
        ({"spacing": (1, 1, 1)}, "`spacing` must have one entry for each"),
        ({"tolerance": 0}, "`tolerance` must lie between 0 and 1"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        poisson.reconstruct(**small_case() | change)


def completion_model(size, **settings):
    keras.utils.set_random_seed(0)
    image, depth = keras.Input((*size, 3)), keras.Input((*size, 1))
    field = keras.layers.Conv2D(2, 1)(image)
    weights = keras.layers.Conv2D(2, 1, activation="sigmoid")(image)
    dense = Reconstruct(**settings)(field, values=depth, confidence=np.inf, weights=weights)
    return keras.Model([image, depth], dense)


def completion_data(count, size):
    depth = noise(count, *size, 1)
    image = np.concatenate([poisson.gradient(depth), noise(count, *size, 1, seed=1)], -1)
    return [image, np.where(image[..., 2:] > 1, depth, np.nan)], depth


@pytest.mark.core
@pytest.mark.parametrize("jit_compile", ["auto", True])
def test_fit(jit_compile):
    if jit_compile is True and keras.backend.backend() != "tensorflow":
        pytest.skip("JAX compiles anyway, and `torch.compile` is too slow for a test")
    model = completion_model((4, 4))
    model.compile(keras.optimizers.Adam(0.1), "mse", jit_compile=jit_compile)
    losses = model.fit(*completion_data(16, (4, 4)), epochs=40, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10


def test_graphs_raise_and_xla_gives_nan_to_the_example_that_fails():
    import tensorflow as tf

    field = noise(3, 4, 4, 2) * np.float32([0, 1, 0]).reshape(3, 1, 1, 1)
    weights = np.float32([1, 1, -1]).reshape(3, 1, 1, 1)

    def solve(field, weights):
        return poisson.reconstruct(field, weights=weights, max_iterations=1)

    with pytest.raises(tf.errors.InvalidArgumentError, match="did not converge"):
        tf.function(solve)(field[:2], weights[:2])
    u = tf.function(solve, jit_compile=True)(field, weights).numpy()
    assert not u[0].any()
    assert np.isnan(u[1:]).all()


@pytest.mark.parametrize(
    "declared", [(6, 9), pytest.param((None, None), marks=pytest.mark.slow)], ids=str
)
def test_saving_and_serving(declared, tmp_path):
    import tensorflow as tf

    model, (inputs, _) = completion_model(declared, spacing=(1, 2)), completion_data(2, (6, 9))
    field, weights = (layer(inputs[0]) for layer in model.layers if layer.weights)
    fixed = np.where(np.isnan(inputs[1]), 0, np.inf)
    expected = least_squares.reconstruct(field, inputs[1], fixed, weights, spacing=(1, 2))
    model.save(tmp_path / "model.keras")
    keras.saving.load_model(tmp_path / "model.keras").export(tmp_path / "served", verbose=False)
    served = tf.saved_model.load(tmp_path / "served")
    assert_close(served.serve(inputs), expected, 1e-3)


def test_the_layer_takes_a_list_a_dict_or_names_and_keeps_float32():
    arrays = small_case()
    expected = least_squares.reconstruct(**arrays)
    inputs = {name: keras.Input(x.shape[1:], name=name) for name, x in arrays.items()}
    field, *others = inputs.values()
    layer = Reconstruct(dtype="mixed_float16")
    named = dict(zip(list(arrays)[1:], others, strict=True))
    outputs = [layer(inputs), layer([field, *others]), layer(field=field, **named)]
    assert {(x.shape, x.dtype) for x in outputs} == {((None, 3, 4, 2), "float32")}
    for u in keras.Model(inputs, outputs)(arrays):
        assert_close(u, expected)
    with pytest.raises(ValueError, match="at most one each"):
        layer([field, others[0]], values=others[0])


def perez(source, target, mask):
    """Equation 7 of the paper, pixel by pixel, on one channel."""
    inside = [tuple(p) for p in np.argwhere(mask)]
    matrix, right = np.zeros((len(inside),) * 2), np.zeros(len(inside))
    for row, p in enumerate(inside):
        for q in [(p[0] + 1, p[1]), (p[0] - 1, p[1]), (p[0], p[1] + 1), (p[0], p[1] - 1)]:
            if 0 <= q[0] < mask.shape[0] and 0 <= q[1] < mask.shape[1]:
                matrix[row, row] += 1
                right[row] += float(source[p]) - float(source[q])
                if mask[q]:
                    matrix[row, inside.index(q)] = -1
                else:
                    right[row] += target[q]
    result = target.astype(float)
    result[mask] = np.linalg.solve(matrix, right)
    return result


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_clone_is_perezs_and_changes_nothing_else(dtype):
    source, target = np.random.default_rng(0).integers(256, size=(2, 3, 4, 2)).astype(dtype)
    mask = np.array([[1, 0, 0, 1], [1, 1, 0, 1], [0, 0, 0, 1]], bool)
    arguments = [source.copy(), target.copy(), 255 * mask.astype("uint8")]
    cloned = to_numpy(poisson.clone(*arguments))
    expected = np.stack([perez(source[..., c], target[..., c], mask) for c in range(2)], -1)
    assert expected.min() < 0 or expected.max() > 255
    assert cloned.dtype == dtype
    if dtype == "uint8":
        np.testing.assert_allclose(cloned, expected.clip(0, 255), atol=0.51)
    else:
        assert_close(cloned, expected)
    np.testing.assert_array_equal(cloned[~mask], target[~mask])
    for after, before in zip(arguments, (source, target, 255 * mask), strict=True):
        np.testing.assert_array_equal(after, before)


def test_clone_on_batches_volumes_and_plain_masks():
    source, target = noise(2, 2, 3, 4, 5, 2)
    mask = np.reshape([0, 1], (2, 1, 1, 1, 1))
    assert_close(poisson.clone(source, target, mask), np.stack([target[0], source[1]]))
    inside = noise(3, 4, 5) > 0
    fixed = np.where(inside, 0, np.inf)[..., None]
    expected = least_squares.reconstruct(poisson.gradient(source), target, fixed)
    assert_close(poisson.clone(source, target, inside), expected)
    with pytest.raises(ValueError, match="both floats or both of one integer type"):
        poisson.clone(source.astype("uint8"), target, inside)
    with pytest.raises(ValueError, match="`source` and `target` must be finite"):
        poisson.clone(np.where(source > 2, np.nan, source), target, inside)
    with pytest.raises(ValueError, match="`mask` must hold real numbers"):
        poisson.clone(source, target, None)


@pytest.mark.core
def test_clone_clips_to_the_type_that_came():
    source, target = np.uint16([[0, 60_000, 0]]), np.uint16([[50_000, 0, 50_000]])
    assert to_numpy(poisson.clone(source, target, source)).tolist() == [[50_000, 65_535, 50_000]]
