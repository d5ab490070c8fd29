"""Spacing, screening and a boundary for each axis, against dense solves."""

import functools
import itertools

import keras
import numpy as np
import pytest

from keras_fbr import GI, GID, GIS, LI, GreenFunctionConv, poisson
from tests.green.cases import METHODS, noise
from tests.support import assert_close, to_numpy, value_and_gradient

each_method = pytest.mark.parametrize("method", METHODS)
FUNCTIONS = {"solve": poisson.solve, "integrate": poisson.integrate, "project": poisson.project}


def differences(size, boundary, spacing):
    """The gradient as one matrix, with the last axis's block first."""
    blocks = []
    for axis, n in enumerate(size):
        along = {
            "periodic": np.roll(np.eye(n), 1, 1) - np.eye(n),
            "neumann": np.diff(np.eye(n), axis=0, append=np.eye(n)[-1:]),
            "dirichlet": np.diff(np.eye(n), axis=0, prepend=0, append=0),
        }[boundary[axis]] / spacing[axis]
        factors = [along if other == axis else np.eye(m) for other, m in enumerate(size)]
        blocks.insert(0, functools.reduce(np.kron, factors))
    return np.vstack(blocks)


def dense(name, x, boundary, spacing, screening):
    size = x.shape[1:-1]
    gradient, solves = differences(size, boundary, spacing), len(screening)

    def solve(maps, value):
        source = -maps.ravel() if name == "solve" else gradient.T @ maps.ravel()
        matrix = gradient.T @ gradient + value * np.eye(gradient.shape[1])
        potential = np.linalg.pinv(matrix, 1e-10, hermitian=True) @ source
        return (gradient @ potential if name == "project" else potential).reshape(-1, *size)

    examples = [
        np.stack([solve(maps[c::solves], screening[c]) for c in range(solves)], 1)
        for maps in np.moveaxis(x.astype("float64"), -1, 1)
    ]
    return np.moveaxis(np.reshape(examples, (len(x), -1, *size)), 1, -1)


CASES = [
    ("solve", (5, 6), ("periodic", "dirichlet")),
    ("solve", (4, 5), ("neumann", "periodic")),
    ("solve", (3, 4, 5), ("dirichlet", "neumann", "periodic")),
    ("integrate", (5, 4), ("periodic", "neumann")),
    ("integrate", (3, 4, 3), ("periodic",) * 3),
    ("project", (4, 7), ("neumann", "periodic")),
    ("project", (3, 2, 4), ("neumann", "periodic", "neumann")),
]


@each_method
@pytest.mark.parametrize("screening", [0.0, 0.3, [0.0, 0.3, 2.0]], ids=str)
@pytest.mark.parametrize(("name", "size", "boundary"), CASES)
def test_functions_equal_a_dense_solve(name, size, boundary, screening, method):
    spacing = (0.5, 2.0, 1.25)[: len(size)]
    x = noise(2, *size, 3 * (1 if name == "solve" else len(size))) + 0.5
    found = FUNCTIONS[name](
        x, boundary=boundary, spacing=spacing, screening=screening, method=method
    )
    assert_close(found, dense(name, x, boundary, spacing, np.broadcast_to(screening, 3)))


@pytest.mark.parametrize("size", [(1, 2), (5, 4), (4, 5), (2, 3, 4)], ids=str)
def test_the_fft_takes_every_mix_of_boundaries(size):
    x, spacing = noise(2, *size, 2) + 0.5, (0.5, 2.0, 1.25)[: len(size)]
    for boundary in itertools.product(("periodic", "neumann", "dirichlet"), repeat=len(size)):
        found = poisson.solve(x, boundary=boundary, spacing=spacing, method="fft")
        assert_close(found, dense("solve", x, boundary, spacing, [0, 0]))


@pytest.mark.parametrize("boundary", ["neumann", "dirichlet"])
def test_a_screening_of_volumes_gets_the_same_gradient_from_both_methods(boundary):
    x = noise(1, 3, 4, 5, 2)

    def loss(method, screening):
        return poisson.solve(x, boundary=boundary, screening=screening, method=method)[
            0, 1, 2, 3, 1
        ]

    start = np.float32([0.1, 0.2])
    assert_close(*(value_and_gradient(functools.partial(loss, m), start)[1] for m in METHODS))


@each_method
@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize(("kind", "name"), [(LI, "solve"), (GI, "integrate"), (GID, "project")])
def test_the_papers_boundary_with_screening_is_a_solve_on_the_ring(kind, name, learns, method):
    x = noise(2, 4, 5, 2 if name == "solve" else 4) + 0.5
    options = {"spacing": (0.5, 2.0), "screening": 0.3, "learn_screening": learns}
    layer = kind(mix=None, padding=2, method=method, **options)
    padded = np.pad(x, [(0, 0), (2, 2), (2, 2), (0, 0)])
    expected = dense(name, padded, ("periodic",) * 2, (0.5, 2.0), [0.3, 0.3])
    assert_close(layer(x), expected[:, 2:-2, 2:-2])


@each_method
@pytest.mark.parametrize("name", ["integrate", "project"])
@pytest.mark.parametrize("screening", [0.01, [1e-6]])
def test_a_screening_that_is_tiny_beside_the_spacing_changes_nothing(name, screening, method):
    solve = functools.partial(FUNCTIONS[name], noise(1, 24, 24, 2), method=method)
    assert_close(solve(spacing=np.full(2, 1e-3), screening=screening), solve(spacing=1e-3))


def test_a_unit_slope_rises_by_one_a_pixel_and_padding_alone_means_the_papers_boundary():
    slope = np.broadcast_to([1.0, 0.0], (1, 32, 32, 2))
    row = to_numpy(poisson.integrate(slope))[0, 7, :, 0]
    assert row[-1] - row[0] == pytest.approx(31)
    assert_close(poisson.integrate(slope, padding=4), GI(mix=None)(slope))


@pytest.mark.core
@each_method
@pytest.mark.parametrize(
    ("size", "settings"),
    [
        ((32, 24), {}),
        ((6, 7, 8), {"boundary": ("periodic", "neumann", "periodic"), "spacing": 0.1}),
    ],
)
def test_the_rest_of_a_projection_has_no_divergence(size, settings, method):
    field = noise(1, *size, len(size))
    rest = field - to_numpy(poisson.project(field, method=method, **settings))
    before, after = (
        np.abs(to_numpy(poisson.divergence(x, **settings))).max() for x in (field, rest)
    )
    assert after < 1e-5 * before


@pytest.mark.core
@each_method
def test_gradients_to_the_screening_and_the_field_pass_finite_differences(method):
    boundary, spacing = ("neumann", "periodic"), (0.5, 2.0)
    x, weights, screening = noise(2, 4, 5, 4), noise(2, 4, 5, 2, seed=1), np.float32([0.2, 1.0])

    def loss(x, screening):
        settings = {"boundary": boundary, "spacing": spacing, "method": method}
        potential = poisson.integrate(x, screening=screening, **settings)
        return keras.ops.sum(keras.ops.multiply(potential, weights))

    def slope(step, change):
        up, down = (
            np.sum(
                weights
                * dense("integrate", x + h * step, boundary, spacing, screening + h * change)
            )
            for h in (1e-4, -1e-4)
        )
        return (up - down) / 2e-4

    step = noise(*x.shape, seed=2).astype("float64")
    to_screening = value_and_gradient(functools.partial(loss, x), screening)[1]
    assert_close(to_screening, np.array([slope(0 * step, change) for change in np.eye(2)]))
    to_field = value_and_gradient(lambda x: loss(x, screening), x)[1]
    assert np.vdot(to_field, step) == pytest.approx(slope(step, np.zeros(2)), rel=1e-3)


@pytest.mark.parametrize(
    ("method", "size", "jit_compile"),
    [
        pytest.param("matrix", (6, 7), True, marks=pytest.mark.core),
        pytest.param("fft", (6, 7), True, marks=pytest.mark.core),
        ("fft", (6, 7), False),
        ("auto", (None, None), False),
    ],
)
def test_a_layer_learns_each_channels_screening(method, size, jit_compile, tmp_path):
    boundary, x = ("neumann", "periodic"), noise(4, 6, 7, 2)
    y = dense("solve", x, boundary, (1, 1), [0.1, 2.0])
    layer = GreenFunctionConv(boundary=boundary, method=method, screening=0.5, learn_screening=True)
    model = keras.Sequential([keras.Input((*size, 2)), layer])
    jit_compile &= keras.backend.backend() != "torch"
    model.compile(keras.optimizers.Adam(0.1), "mse", jit_compile=jit_compile)
    for _ in range(120):
        model.train_on_batch(x, y)
    np.testing.assert_allclose(np.exp(layer.get_weights()[0]), [0.1, 2.0], rtol=0.03)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x), model(x))


def test_each_solve_has_one_screening():
    layer = GIS(3, learn_screening=True)
    layer(noise(1, 4, 4, 5))
    assert_close(keras.ops.exp(layer.log_screening), np.full(3, 0.01))


def test_a_negative_screening_in_a_tensor_gives_no_answer():
    screening = keras.ops.convert_to_tensor([-0.5])
    assert np.isnan(poisson.solve(noise(1, 4, 4, 1), screening=screening)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"boundary": ("neumann",) * 3},
            "`boundary` must have one entry for each of the input's 2",
        ),
        ({"boundary": ("padded", "neumann")}, "'padded' is for the whole map"),
        ({"boundary": ("dirichlet", "neumann")}, "Dirichlet gradient"),
        ({"spacing": (1,)}, r"`spacing` must have one entry.*spacing=\(1.0,\)"),
        ({"spacing": (1, 0)}, "`spacing` must be a finite number above zero"),
        ({"spacing": "1"}, "`spacing` must be a finite number above zero"),
        ({"screening": -1}, "`screening` must be a finite number, zero or more"),
        ({"screening": [1, 2]}, "`screening` must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        poisson.project(noise(1, 4, 4, 2), **settings)
    with pytest.raises(ValueError, match=message):
        GID(**settings)(noise(1, 4, 4, 2))
