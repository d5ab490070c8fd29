"""Eager calls keep their plan, or a traced graph, from the third call at a shape."""

import keras
import numpy as np
import pytest

from keras_fbr import FBR, GID, GIS, LI, poisson, reuse
from keras_fbr.poisson import matrix
from tests.green import oracles
from tests.green.cases import noise
from tests.support import assert_close, gradient, to_numpy, value_and_gradient

pytestmark = pytest.mark.core
only_on_torch = pytest.mark.skipif(keras.backend.backend() != "torch", reason="PyTorch's own")


@pytest.fixture(autouse=True)
def reuse_as_users_do(monkeypatch):
    monkeypatch.setattr(reuse, "CALLS_BEFORE_REUSE", 2)
    monkeypatch.setattr(reuse, "CALLS_THAT_PAY", 0)


@pytest.mark.parametrize(
    ("kind", "settings"), [(GID, {}), (GIS, {"method": "fft"}), (LI, {"learn_screening": True})]
)
def test_later_calls_equal_the_first(kind, settings):
    layer, x = kind(**settings), noise(2, 11, 13, 6)
    first, slope = to_numpy(layer(x)), value_and_gradient(lambda x: layer(x)[0, 1, 2, 1], x)[1]
    for _ in range(3):
        np.testing.assert_array_equal(to_numpy(layer(x)), first)
        assert_close(value_and_gradient(lambda x: layer(x)[0, 1, 2, 1], x)[1], slope)


def test_later_calls_make_no_constants(monkeypatch):
    layer, x = GID(mix=None), noise(2, 13, 11, 4)
    for _ in range(3):
        layer(x)
    monkeypatch.delattr(matrix, "basis_of")
    assert_close(layer(2 * x), oracles.layer("GID", 2 * x, pad=4))


def test_later_calls_follow_the_settings_and_the_screening():
    x = noise(1, 1, 1, 1)
    for screening in [1.0] * 4 + [2.0] + [[value] for value in (1.0, 2.0, 3.0, 4.0)]:
        found = poisson.solve(x, boundary="dirichlet", screening=screening)
        assert_close(found, -x / (4 + np.sum(screening)))


def test_variables_and_tensors_take_turns():
    x = noise(1, 6, 5, 2)
    variable = keras.Variable(x)
    for function in (poisson.solve, GID(mix=None), FBR(bank="dct")):
        expected = function(x)
        for given in (x, variable.value, variable, x):
            assert_close(function(given), expected)


@only_on_torch
def test_an_output_takes_operations_in_place():
    import torch

    x = torch.tensor(noise(1, 5, 6, 1), requires_grad=True)
    (found,) = torch.autograd.grad(poisson.solve(x).relu_().sum(), x)
    assert_close(found, poisson.solve(poisson.solve(x) > 0))


def test_second_derivatives_of_later_calls():
    x, direction = noise(1, 6, 7, 4), keras.ops.convert_to_tensor(noise(1, 6, 7, 4, seed=1))
    slope = gradient(lambda x: keras.ops.sum(poisson.project(x, method="fft") ** 2))
    for _ in range(3):
        _, found = value_and_gradient(lambda x: keras.ops.sum(slope(x) * direction), x)
        assert_close(found, 2 * poisson.project(direction))


def test_equal_banks_share_a_search_and_others_do_not():
    kernel = np.ones((2, 1, 1), "float32")
    for value in (1, 1, 1, 1, 3):
        assert float(FBR(1.0, bank=[[value, value]])(kernel)) == 2 * (value - 1) ** 2


@only_on_torch
def test_constants_from_inference_mode_do_not_reach_training():
    import torch

    layer, x = LI(learn_screening=True), noise(1, 5, 12, 2)
    layer.build(x.shape)
    with torch.inference_mode():
        for _ in range(4):
            layer(x)
    (layer(x) ** 2).sum().backward()
    assert layer.log_screening.value.grad.all()
