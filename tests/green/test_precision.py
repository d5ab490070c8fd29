"""Float32 holds 1e-4 on large maps, in the spectral form, and where products round to TF32."""

import numpy as np
import pytest
import tensorflow as tf

from keras_fbr import GID, backend
from keras_fbr.poisson import plans, solver
from tests.green import oracles
from tests.green.cases import METHODS, OPERATORS, inputs, unmixed
from tests.support import assert_close


def scipy_projection(field):
    along_x, along_y = np.moveaxis(field[0].astype("float64"), -1, 0)
    laplacian = np.diff(along_x[:, :-1], axis=1, prepend=0, append=0)
    laplacian += np.diff(along_y[:-1], axis=0, prepend=0, append=0)
    u = oracles.scipy_solve(laplacian, "neumann")
    slopes = np.diff(u, axis=1, append=u[:, -1:]), np.diff(u, axis=0, append=u[-1:])
    return np.stack(slopes, -1)[None]


@pytest.mark.parametrize("method", METHODS)
def test_a_neumann_projection_of_2048_pixels_a_side(method):
    x = inputs("GID", (2048, 2048), solves=1, batch=1) + 1
    assert_close(GID(mix=None, boundary="neumann", method=method)(x), scipy_projection(x), 2e-5)


@pytest.mark.parametrize("size", [(5, 8), (3, 4, 5)])
@pytest.mark.parametrize(("name", "boundary", "padding"), OPERATORS)
def test_the_spectral_form_equals_a_dense_solve(name, boundary, padding, size, monkeypatch):
    monkeypatch.setattr(plans, "PORTABLE_POTENTIAL_SIDE", 0)
    monkeypatch.setattr(solver, "call_in_forms", lambda portable, _, *inputs: portable(*inputs))
    layer, x = unmixed(name, boundary=boundary, padding=padding), inputs(name, size)
    expected = oracles.layer(name, x, oracles.dense, boundary=boundary, pad=padding)
    assert_close(tf.function(layer, autograph=False)(x), expected)


def to_tf32(x):
    """Round to 10 bits after the point."""
    return tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(x, tf.int32) + 2**12, -(2**13)), tf.float32)


@pytest.mark.parametrize(("method", "side"), [("auto", 28), ("matrix", 28), ("matrix", 256)])
def test_products_that_round_to_tf32(method, side, monkeypatch):
    x = inputs("GID", (side, side), solves=1, batch=1)
    layer, expected = GID(mix=None, boundary="neumann", method=method), scipy_projection(x)
    monkeypatch.setattr(tf.Tensor, "__matmul__", lambda a, b: tf.matmul(to_tf32(a), to_tf32(b)))
    assert np.abs(layer(x) - expected).max() > 1e-3  # The rounding does reach the solve.
    monkeypatch.setattr(backend, "rounds_to_tf32", lambda on_cpu: True)
    assert_close(layer(x), expected)
