"""A solver: the settings that layers and functions share, and running an operator with them."""

from dataclasses import dataclass
from functools import partial

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis, make_axis
from keras_fbr.poisson.choice import MAX_MATRIX_SIDE, takes_matrix
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.fft import FFTMethod
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import MatrixMethod
from keras_fbr.poisson.operators import IMAGE_AND_GRADIENT, POTENTIAL, Operator

MAX_PADDING = 256


@dataclass(frozen=True)
class Solver:
    """Runs `operator` on channels-last maps of float32 or float64."""

    operator: Operator
    padding: int
    boundary: str
    method: str

    def __post_init__(self) -> None:
        check_integer("padding", self.padding, minimum=0)
        check_choice("boundary", self.boundary, ("padded", "neumann", "dirichlet"))
        check_choice("method", self.method, ("auto", "fft", "matrix"))
        if self.padding > MAX_PADDING:
            raise ValueError(
                f"`padding` must be at most {MAX_PADDING}. Received: padding={self.padding}"
            )
        if self.boundary == "dirichlet" and self.operator.takes_differences:
            raise ValueError(
                "`boundary` must be 'padded' or 'neumann' for gradient fields: a Dirichlet "
                "gradient would need n + 1 values an axis. Use `GreenFunctionConv`, `LI` or "
                "`solve` on the Laplacian instead. Received: boundary='dirichlet'"
            )

    @property
    def zeros(self) -> int:
        """The padding in effect."""
        return int(self.padding) if self.boundary == "padded" else 0

    def check_size(self, size: tuple[Tensor, ...]) -> None:
        known = [n for n in size if isinstance(n, int)]
        if self.method == "matrix" and max(known, default=0) > MAX_MATRIX_SIDE:
            raise ValueError(
                f"`method='matrix'` takes at most {MAX_MATRIX_SIDE} pixels a side. "
                f"Use 'auto' or 'fft', and serve a SavedModel made without `for_export`. "
                f"Received: a map of size {size}"
            )
        only_constant = self.boundary != "dirichlet" and not self.zeros and known == [1] * len(size)
        if only_constant and self.operator.source is not IMAGE_AND_GRADIENT:
            raise ValueError(
                "The solve is zero for every input: a single pixel holds only the constant term, "
                "which this boundary drops. Solve before the last pooling. Received: a map of "
                f"size {size}, boundary={self.boundary!r}, padding={self.padding}"
            )

    def __call__(self, x: Tensor, training: bool = False) -> Tensor:
        self.check_size(tuple(x.shape[1:-1]))
        run = partial(self._run, Context.of(x, training))
        # The operator is linear, so its backward pass is its adjoint and stores nothing.
        forward, backward = partial(run, self.operator), partial(run, self.operator.adjoint)
        return backend.with_gradient(forward, backward, x)

    def _run(self, context: Context, operator: Operator, x: Tensor) -> Tensor:
        axes = [make_axis(n, self.boundary, self.zeros) for n in ops.shape(x)[1:-1]]
        channels = x.shape[-1] // operator.source.block_count(len(axes))
        dtype = keras.backend.standardize_dtype(x.dtype)

        def by_fft() -> Tensor:
            # The grid is the whole ring, on which the corner lies `zeros` points before the end.
            grid = self._grid(axes, margin=2 * self.zeros, corner=-self.zeros)
            return _apply(operator, grid, FFTMethod(axes, channels, dtype, context), x)

        def by_matrix() -> Tensor:
            beyond = self._padding_in_use()
            grid = self._grid(axes, margin=len(beyond), corner=-1 if beyond else 0)
            method = MatrixMethod(axes, beyond, channels, dtype, context.exportable)
            return _apply(operator, grid, method, x)

        matrix = self.method == "matrix"
        if self.method == "auto":
            matrix = takes_matrix(axes, channels, context.exportable or context.xla_on_cpu)
        if isinstance(matrix, bool):
            return by_matrix() if matrix else by_fft()
        return ops.cond(matrix, by_matrix, by_fft)

    def _padding_in_use(self) -> list[int]:
        """Offsets past the last pixel: differences reach the first, and potentials the corner."""
        offsets = []
        if self.zeros and self.operator.takes_differences:
            offsets.append(0)
        if self.zeros and POTENTIAL in self.operator:
            offsets.append(self.zeros)
        return offsets

    def _grid(self, axes: list[Axis], margin: int, corner: int) -> Grid:
        padded = self.boundary == "padded"
        return Grid(len(axes), margin, wraps=padded, corner=corner if padded else None)


def _apply(operator: Operator, grid: Grid, method: FFTMethod | MatrixMethod, x: Tensor) -> Tensor:
    source = backend.fuse(lambda x: method.arrange(operator.source.write(grid, x)), x)
    return backend.fuse(lambda u: operator.read(grid, method.restore(u), x), method.invert(source))
