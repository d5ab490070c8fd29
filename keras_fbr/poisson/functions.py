"""Gradient, divergence and solve, for losses and image editing.

Each takes a batch of maps (rank 4) or volumes (rank 5), and returns float64 for float64 input and
float32 otherwise (on JAX and PyTorch, float64 needs Keras's 64-bit mode). Arguments mean what they
mean for `GreenFunctionConv` outside training.
"""

from collections.abc import Callable

import keras
from keras import ops

from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.grid import Grid, read_gradient, write_gradient
from keras_fbr.poisson.operators import (
    GRADIENT,
    INTEGRATE,
    LAPLACIAN,
    POTENTIAL,
    PROJECT,
    SOLVE,
    Quantity,
)
from keras_fbr.poisson.solver import Solver


def gradient(
    image: Tensor, *, padding: int = 4, boundary: str = "padded", data_format: str | None = None
) -> Tensor:
    """Forward differences: all x components (along width), then all y, then all z.

    The last difference of an axis looks at a zero with `"padded"`, at the first pixel with
    `padding=0`, and is 0 with `"neumann"`.

    Returns:
        `(batch, *size, 2 * channels)` from `(batch, *size, channels)`; 3 times in 3-D.

    Example:

    >>> ramp = np.arange(3.0).reshape(1, 1, 3, 1)
    >>> field = keras_fbr.poisson.gradient(ramp, boundary="neumann")
    >>> keras.ops.convert_to_numpy(field)[0, 0, :, 0].tolist()
    [1.0, 1.0, 0.0]
    """

    def differences(x: Tensor) -> Tensor:
        grid = _grid(x, padding, boundary)
        return read_gradient(grid, grid.pad(x))

    return _on_maps(differences, "image", image, POTENTIAL, data_format)


def divergence(
    field: Tensor, *, padding: int = 4, boundary: str = "padded", data_format: str | None = None
) -> Tensor:
    """Backward differences of a field, summed: minus the transpose of `gradient`.

    Returns:
        `(batch, *size, channels)` from `(batch, *size, 2 * channels)`; 3 times in 3-D.

    Example:

    >>> keras_fbr.poisson.divergence(np.ones((1, 8, 8, 6))).shape[-1]
    3
    """

    def differences(x: Tensor) -> Tensor:
        grid = _grid(x, padding, boundary)
        return -grid.crop(write_gradient(grid, x))

    return _on_maps(differences, "field", field, GRADIENT, data_format)


def solve(
    laplacian: Tensor,
    *,
    padding: int = 4,
    boundary: str = "padded",
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The potential with the given Laplacian, as `GreenFunctionConv` computes it.

    Returns:
        A tensor of the same shape.

    Example:

    >>> potential = keras_fbr.poisson.solve(np.ones((1, 1, 1, 1)), boundary="dirichlet")
    >>> round(float(potential[0, 0, 0, 0]), 6)
    -0.25
    """
    solver = Solver(SOLVE, padding, boundary, method)
    return _on_maps(solver, "laplacian", laplacian, LAPLACIAN, data_format)


def integrate(
    field: Tensor,
    *,
    padding: int = 4,
    boundary: str = "padded",
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The potential whose gradient is nearest to `field`, as `GI(mix=None)` computes it.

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
    solver = Solver(INTEGRATE, padding, boundary, method)
    return _on_maps(solver, "field", field, GRADIENT, data_format)


def project(
    field: Tensor,
    *,
    padding: int = 4,
    boundary: str = "padded",
    method: str = "auto",
    data_format: str | None = None,
) -> Tensor:
    """The conservative part of `field`, as `GID(mix=None)` computes it.

    Returns:
        A tensor of the same shape.

    Example:

    >>> tuple(keras_fbr.poisson.project(np.ones((1, 8, 8, 2))).shape)
    (1, 8, 8, 2)
    """
    solver = Solver(PROJECT, padding, boundary, method)
    return _on_maps(solver, "field", field, GRADIENT, data_format)


def _grid(x: Tensor, padding: int, boundary: str) -> Grid:
    check_choice("boundary", boundary, ("padded", "neumann"))
    zeros = Solver(PROJECT, padding, boundary, "auto").zeros
    return Grid(len(x.shape) - 2, margin=min(zeros, 1), wraps=boundary == "padded")


def _on_maps(
    function: Callable[[Tensor], Tensor],
    name: str,
    x: Tensor,
    quantity: Quantity,
    data_format: str | None,
) -> Tensor:
    data_format = maps.resolve_data_format(data_format)
    if keras.backend.is_keras_tensor(x):
        raise ValueError(
            f"`{name}` must hold values. In a Functional model, use one of the layers, or call "
            f"this function inside a layer of your own. Received: {x}"
        )
    x = ops.convert_to_tensor(x)
    size, channels = maps.split_shape(name, x.shape, data_format)
    subject, cure = f"The number of channels of `{name}`", "`gradient` makes such a field."
    maps.check_blocks(subject, channels, len(size), quantity.block_count(len(size)), cure)
    x = maps.to_solver(x, data_format, keras.backend.standardize_dtype(x.dtype))
    return maps.from_solver(function(x), data_format)
