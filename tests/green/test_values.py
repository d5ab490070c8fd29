"""Both methods against independent references."""

import keras
import numpy as np
import pytest

from keras_fbr import poisson
from tests.green import oracles
from tests.green.cases import METHODS, NAMES, OPERATORS, inputs, noise, unmixed
from tests.support import assert_close

each_method = pytest.mark.parametrize("method", METHODS)


@each_method
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [(28, 28), (7, 7), (6, 13), (1, 5), (2, 1), (1, 1), (4, 3, 5)])
def test_defaults_equal_algorithms_a_and_b(size, name, method):
    x = inputs(name, size)
    assert_close(unmixed(name, method=method)(x), oracles.layer(name, x, pad=4))


@each_method
@pytest.mark.parametrize("size", [(3, 4), (4, 5), (1, 2), (2, 3, 4), (3, 2, 1)])
@pytest.mark.parametrize("solves", [1, 2, 3])
@pytest.mark.parametrize(("name", "boundary", "padding"), OPERATORS)
def test_every_boundary_equals_dense_least_squares(name, boundary, padding, solves, size, method):
    x = inputs(name, size, solves, batch=1)
    expected = oracles.layer(name, x, oracles.dense, boundary=boundary, pad=padding)
    assert_close(unmixed(name, boundary=boundary, padding=padding, method=method)(x), expected)


@pytest.mark.core
@each_method
@pytest.mark.parametrize("boundary", ["neumann", "dirichlet"])
@pytest.mark.parametrize("size", [(17, 32), (151, 180), (5, 8, 7)])
def test_solve_equals_scipy(size, boundary, method):
    x = noise(1, *size, 1)
    expected = oracles.scipy_solve(x[0, ..., 0].astype("float64"), boundary)
    assert_close(poisson.solve(x, boundary=boundary, method=method)[0, ..., 0], expected)


@each_method
@pytest.mark.parametrize("name", ["LI", "GI", "GID"])
@pytest.mark.parametrize(("size", "solves"), [((257, 300), 1), ((224, 211), 2), ((41, 40, 43), 1)])
def test_large_maps_equal_algorithms_a_and_b(size, solves, name, method):
    x = inputs(name, size, solves, batch=1)
    assert_close(unmixed(name, method=method)(x), oracles.layer(name, x, pad=4))


@pytest.mark.core
@each_method
@pytest.mark.parametrize("size", [(5, 6), (3, 4, 5)])
@pytest.mark.parametrize(
    ("function", "name"),
    [(poisson.solve, "LI"), (poisson.integrate, "GI"), (poisson.project, "GID")],
)
def test_functions_equal_algorithms_a_and_b(function, name, size, method):
    x = inputs(name, size, solves=3)
    expected = oracles.layer(name, x, pad=2)
    assert_close(function(x, padding=2, method=method), expected)
    first = function(np.moveaxis(x, -1, 1), padding=2, method=method, data_format="channels_first")
    assert_close(first, np.moveaxis(expected, -1, 1))


@pytest.mark.core
@pytest.mark.parametrize(
    ("settings", "mode"),
    [
        ({"padding": 4}, "constant"),
        ({"padding": 0}, "wrap"),
        ({"boundary": "periodic"}, "wrap"),
        ({}, "edge"),
    ],
)
def test_gradient_is_the_forward_difference_and_divergence_minus_its_transpose(settings, mode):
    image, field = noise(2, 3, 4, 5, 2), noise(2, 3, 4, 5, 6, seed=1)
    differences = [
        np.diff(np.pad(image, [(0, int(a == axis)) for a in range(5)], mode), axis=axis)
        for axis in (3, 2, 1)
    ]
    expected = np.concatenate(differences, -1)
    assert_close(poisson.gradient(image, **settings), expected)
    divergence = np.asarray(poisson.divergence(field, **settings))
    assert np.sum(divergence * image) == pytest.approx(-np.sum(field * expected), rel=1e-4)


@pytest.mark.parametrize("solves", [1, 2])
def test_gid_stays_accurate_on_a_long_strip(solves):
    x = noise(1, 8, 8000, 2 * solves)
    assert_close(poisson.project(x, boundary="padded"), oracles.layer("GID", x, pad=4))


def test_functions_take_bytes_without_wrapping_around():
    image = np.array([200, 10], "uint8").reshape(1, 1, 2, 1)
    assert float(poisson.gradient(image)[0, 0, 0, 0]) == -190


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: poisson.solve(noise(8, 8)), "`laplacian` must be one tensor of rank 4"),
        (lambda: poisson.divergence(noise(1, 8, 8, 3)), "`field` must be a multiple of 2"),
        (lambda: poisson.integrate(noise(1, 4, 4, 4, 2)), "`field` must be a multiple of 3"),
        (lambda: poisson.gradient(noise(1, 8, 8, 1), boundary="dirichlet"), "`boundary`"),
        (lambda: poisson.solve(1j * noise(1, 4, 4, 1)), "must be real"),
        (lambda: poisson.solve(keras.Input((4, 4, 1))), "use one of the layers"),
        (lambda: poisson.solve(noise(1, 1, 1, 1), padding=0), "zero for every input"),
        (lambda: poisson.gradient(noise(1, 0, 8, 1)), "at least one pixel"),
        (lambda: poisson.solve(noise(1, 1, 5000, 1), method="matrix"), "at most 4096"),
    ],
)
def test_functions_name_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
