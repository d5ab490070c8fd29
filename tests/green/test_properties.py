"""What must hold for any input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from keras_fbr import poisson
from tests.green import oracles
from tests.green.cases import METHODS, OPERATORS, inputs, noise, unmixed
from tests.support import assert_close, gradient, to_numpy, value_and_gradient

sizes = st.lists(st.integers(2, 11), min_size=2, max_size=3).map(tuple)
methods = st.sampled_from(METHODS)
solves = st.integers(1, 3)
seeds = st.integers(0, 1000)
each_operator = pytest.mark.parametrize(("name", "boundary", "padding"), OPERATORS)


@each_operator
@given(size=sizes, method=methods, count=solves, scale=st.floats(-3, 3))
def test_linearity_and_the_adjoint(name, boundary, padding, size, method, count, scale):
    layer = unmixed(name, boundary=boundary, padding=padding, method=method)
    a, b = (inputs(name, size, count, seed=seed) for seed in (0, 1))
    image_of_a, image_of_b = to_numpy(layer(a)), to_numpy(layer(b))
    assert_close(layer(a + scale * b), image_of_a + scale * image_of_b)

    weights = noise(*image_of_a.shape, seed=2)
    _, pulled_back = value_and_gradient(lambda x: ops.sum(layer(x) * weights), b)
    bound = 1e-5 * float(np.linalg.norm(image_of_a) * np.linalg.norm(weights))
    assert np.sum(pulled_back * a) == pytest.approx(np.sum(weights * image_of_a), abs=bound)


@pytest.mark.parametrize("settings", [{}, {"padding": 0}, {"boundary": "neumann"}])
@given(size=sizes, method=methods, seed=seeds)
def test_gid_has_no_curl(settings, size, method, seed):
    field = to_numpy(unmixed("GID", method=method, **settings)(inputs("GID", size, seed=seed)))
    components = dict(enumerate(reversed(np.split(field, len(size), -1)), start=1))
    inner = (slice(None), *[slice(n - 1) for n in size])
    for a in components:
        for b in range(1, a):
            one, other = np.diff(components[a], axis=b), np.diff(components[b], axis=a)
            assert_close(one[inner], other[inner])


@given(size=sizes, method=methods, count=solves, seed=seeds)
def test_neumann_gid_is_idempotent(size, method, count, seed):
    layer = unmixed("GID", boundary="neumann", method=method)
    once = layer(inputs("GID", size, count, seed=seed))
    assert_close(layer(once), once)


@given(size=sizes, method=methods, count=solves, seed=seeds)
def test_neumann_gi_recovers_any_image_up_to_its_mean(size, method, count, seed):
    image = inputs("LI", size, count, seed=seed)
    layer = unmixed("GI", boundary="neumann", method=method)
    mean = image.mean(tuple(range(1, len(size) + 1)), keepdims=True)
    assert_close(layer(poisson.gradient(image, boundary="neumann")), image - mean)


@pytest.mark.parametrize("method", METHODS)
@each_operator
def test_gradients_pass_finite_differences(name, boundary, padding, method):
    layer = unmixed(name, boundary=boundary, padding=padding, method=method, dtype="float64")
    x = inputs(name, (3, 2), solves=1, batch=1).astype("float64")

    def loss(x):
        return ops.sum(ops.sin(layer(x)))

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    expected = np.array([(loss(x + step) - loss(x - step)) / 2e-6 for step in steps])
    assert_close(value_and_gradient(loss, x)[1], expected.reshape(x.shape), 1e-7)


@pytest.mark.core
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["LI", "GI", "GID", "GIS"])
def test_first_and_second_derivatives_equal_the_dense_matrix(name, method):
    layer, x = unmixed(name, method=method), inputs(name, (3, 4), solves=1, batch=1)
    units = np.eye(x.size).reshape(-1, *x.shape[1:])
    matrix = oracles.layer(name, units, pad=4).reshape(x.size, -1).T
    slope = gradient(lambda x: ops.sum(layer(x) ** 3) / 3)
    _, curvature = value_and_gradient(lambda x: ops.sum(slope(x) ** 2) / 2, x)

    y = matrix @ x.ravel()
    expected_slope = matrix.T @ y**2
    assert_close(slope(ops.convert_to_tensor(x)), expected_slope.reshape(x.shape))
    assert_close(curvature, (matrix.T @ (2 * y * (matrix @ expected_slope))).reshape(x.shape))


@pytest.mark.core
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("name", "count"), [("LI", 1), ("GI", 3), ("GID", 2)])
def test_a_nan_stays_in_its_example(name, count, method):
    layer, x = unmixed(name, method=method), inputs(name, (6, 6), count, batch=4)

    def loss(x):
        return ops.sum(layer(x) ** 2)

    clean = to_numpy(layer(x)), value_and_gradient(loss, x)[1]
    x[1, 2, 3, 0] = np.nan
    spoilt = to_numpy(layer(x)), value_and_gradient(loss, x)[1]
    for before, after in zip(clean, spoilt, strict=True):
        assert np.isnan(after[1]).any()
        np.testing.assert_array_equal(after[[0, 2, 3]], before[[0, 2, 3]])
