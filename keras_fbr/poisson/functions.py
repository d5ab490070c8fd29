"""Gradient, divergence and solve, for losses and image editing.

Each takes a batch of maps (rank 4) or volumes (rank 5), and returns float64 for float64 input and
float32 otherwise (on JAX and PyTorch, float64 needs Keras's 64-bit mode). Arguments mean what they
mean for `GreenFunctionConv` outside training, but the default `boundary` is `"neumann"`, or the
paper's `"padded"` if `padding` is given. `screening` may also have one value for each solve.
"""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_strength
from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.domain import Boundary, Domain, Spacing
from keras_fbr.poisson.grid import Grid, read_gradient, write_gradient
from keras_fbr.poisson.operators import (
    GRADIENT,
    INTEGRATE,
    LAPLACIAN,
    POTENTIAL,
    PROJECT,
    SOLVE,
    Operator,
    Quantity,
)
from keras_fbr.poisson.solver import Solver


def gradient(
    image: Tensor,
    *,
    boundary: Boundary | None = None,
    padding: int | None = None,
    spacing: Spacing = 1.0,
    data_format: str | None = None,
) -> Tensor:
    """Forward differences: all x components (along width), then all y, then all z.

    The last difference of an axis is 0 with `"neumann"`. It looks at the first pixel with
    `"periodic"`, and at a zero with `"padded"`.

    Returns:
        `(batch, *size, 2 * channels)` from `(batch, *size, channels)`; 3 times in 3-D.

    Example:

    >>> ramp = np.arange(3.0).reshape(1, 1, 3, 1)
    >>> field = keras_fbr.poisson.gradient(ramp, boundary="neumann")
    >>> keras.ops.convert_to_numpy(field)[0, 0, :, 0].tolist()
    [1.0, 1.0, 0.0]
    """

    def differences(x: Tensor) -> Tensor:
        grid = _grid(x, _domain(boundary, padding, spacing))
        return read_gradient(grid, grid.pad(x))

    return on_maps(differences, "image", image, POTENTIAL, data_format)


def divergence(
    field: Tensor,
    *,
    boundary: Boundary | None = None,
    padding: int | None = None,
    spacing: Spacing = 1.0,
    data_format: str | None = None,
) -> Tensor:
    """Backward differences of a field, summed: minus the transpose of `gradient`.

    Returns:
        `(batch, *size, channels)` from `(batch, *size, 2 * channels)`; 3 times in 3-D.

    Example:

    >>> keras_fbr.poisson.divergence(np.ones((1, 8, 8, 6))).shape[-1]
    3
    """

    def differences(x: Tensor) -> Tensor:
        grid = _grid(x, _domain(boundary, padding, spacing))
        return -grid.crop(write_gradient(grid, x))

    return on_maps(differences, "field", field, GRADIENT, data_format)


def solve(
    laplacian: Tensor,
    *,
    boundary: Boundary | None = None,
    padding: int | None = None,
    spacing: Spacing = 1.0,
    screening: Tensor = 0.0,
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The `u` for which `∇²u − screening · u` is `laplacian`, as `GreenFunctionConv` computes it.

    Without screening or a Dirichlet axis, only a source of zero mean has a solution. The source's
    mean is then dropped.

    Returns:
        A tensor of the same shape.

    Example:

    >>> potential = keras_fbr.poisson.solve(np.ones((1, 1, 1, 1)), boundary="dirichlet")
    >>> round(float(potential[0, 0, 0, 0]), 6)
    -0.25
    """
    run = partial(_solve, SOLVE, _domain(boundary, padding, spacing), method, screening)
    return on_maps(run, "laplacian", laplacian, LAPLACIAN, data_format)


def integrate(
    field: Tensor,
    *,
    boundary: Boundary | None = None,
    padding: int | None = None,
    spacing: Spacing = 1.0,
    screening: Tensor = 0.0,
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The potential whose gradient is nearest to `field`, as `GI(mix=None)` computes it.

    Screening adds `screening · u²` to what is minimized.

    With `"padded"` this differs from `solve(divergence(field))`, which loses the flux that leaves
    the map for the padding.

    Returns:
        `(batch, *size, channels)` from `(batch, *size, 2 * channels)`; 3 times in 3-D.

    Example:

    >>> image = np.random.rand(1, 16, 16, 3)
    >>> field = keras_fbr.poisson.gradient(image, boundary="neumann")
    >>> rebuilt = keras_fbr.poisson.integrate(field, boundary="neumann")
    >>> np.allclose(rebuilt, image - image.mean((1, 2)), atol=1e-4)
    True
    """
    run = partial(_solve, INTEGRATE, _domain(boundary, padding, spacing), method, screening)
    return on_maps(run, "field", field, GRADIENT, data_format)


def project(
    field: Tensor,
    *,
    boundary: Boundary | None = None,
    padding: int | None = None,
    spacing: Spacing = 1.0,
    screening: Tensor = 0.0,
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The conservative part of `field`, as `GID(mix=None)` computes it.

    Without screening or padding, `field - project(field)` is the part that has no divergence.

    Returns:
        A tensor of the same shape.

    Example:

    >>> tuple(keras_fbr.poisson.project(np.ones((1, 8, 8, 2))).shape)
    (1, 8, 8, 2)
    """
    run = partial(_solve, PROJECT, _domain(boundary, padding, spacing), method, screening)
    return on_maps(run, "field", field, GRADIENT, data_format)


def _domain(boundary: Boundary | None, padding: int | None, spacing: Spacing) -> Domain:
    if boundary is None:
        boundary = "neumann" if padding is None else "padded"
    return Domain(boundary, 4 if padding is None else padding, spacing)


def _grid(x: Tensor, domain: Domain) -> Grid:
    Solver(PROJECT, domain, "auto").check_settings()  # Refuses a boundary that has no gradient.
    return domain.grid(len(x.shape) - 2, margin=min(domain.zeros, 1))


def _solve(operator: Operator, domain: Domain, method: str, screening: Tensor, x: Tensor) -> Tensor:
    solver = Solver(operator, domain, method, screening=None)
    solver.check_settings()
    is_traced = ops.is_tensor(screening) or isinstance(screening, keras.Variable)
    if not is_traced:
        values = [check_strength("screening", value) for value in np.ravel(screening).tolist()]
        # JAX would compile the solve again for each value of a sweep, unless that is a tensor.
        may_vary = backend.JAX and backend.is_eager(x) and any(values)
        if np.ndim(screening) == 0 and not may_vary:
            return solver._replace(screening=values[0])(x)
    screening = ops.cast(screening if is_traced else np.asarray(screening, "float64"), x.dtype)
    solves = x.shape[-1] // operator.source.block_count(len(x.shape) - 2)
    if tuple(screening.shape) not in ((), (solves,)):
        raise ValueError(
            f"`screening` must be one number, or one for each of the {solves} solves. "
            f"Received: shape {tuple(screening.shape)}"
        )
    # A tensor cannot be checked in a graph, and a negative value must not pass for an answer.
    valid = ops.cast(ops.where(ops.all(screening >= 0), 1.0, np.nan), x.dtype)
    return valid * solver(x, ops.broadcast_to(screening, (solves,)))


def on_maps(
    function: Callable[[Tensor], Tensor],
    name: str,
    x: Tensor,
    quantity: Quantity,
    data_format: str | None,
) -> Tensor:
    data_format = maps.resolve_data_format(data_format)
    maps.check_concrete(name, x)
    x = ops.convert_to_tensor(x)
    size, channels = maps.split_shape(name, x.shape, data_format)
    subject, cure = f"The number of channels of `{name}`", "`gradient` makes such a field."
    maps.check_blocks(subject, channels, len(size), quantity.block_count(len(size)), cure)
    x = maps.to_solver(x, data_format, keras.backend.standardize_dtype(x.dtype))
    return maps.from_solver(function(x), data_format)
