"""A solver: the settings that layers and functions share, and running an operator with them."""

from dataclasses import dataclass
from functools import partial

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor
from keras_fbr.poisson.choice import MAX_MATRIX_SIDE, takes_matrix
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.domain import Domain
from keras_fbr.poisson.fft import FFTMethod
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import MatrixMethod
from keras_fbr.poisson.operators import IMAGE_AND_GRADIENT, POTENTIAL, Operator


@dataclass(frozen=True)
class Solver:
    """Runs `operator` on channels-last maps of float32 or float64.

    `screening` is a float, or a tensor with one value for each solve.
    """

    operator: Operator
    domain: Domain
    method: str
    screening: Tensor = 0.0

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("auto", "fft", "matrix"))
        if self.domain.has_dirichlet and self.operator.takes_differences:
            raise ValueError(
                "`boundary` must be 'padded', 'periodic' or 'neumann' for gradient fields: a "
                "Dirichlet gradient would need n + 1 values an axis. Use `GreenFunctionConv`, `LI` "
                f"or `solve` on the Laplacian instead. Received: boundary={self.domain.boundary!r}"
            )

    @property
    def _is_screened(self) -> bool:
        return not isinstance(self.screening, float) or self.screening > 0

    @property
    def _has_corner(self) -> bool:
        """Whether Algorithm B fixes the potential's constant. Screening leaves none open."""
        return self.domain.boundary == "padded" and not self._is_screened

    def check_size(self, size: tuple[Tensor, ...]) -> None:
        self.domain.axes(size)  # Refuses settings for another number of axes.
        known = [n for n in size if isinstance(n, int)]
        if self.method == "matrix" and max(known, default=0) > MAX_MATRIX_SIDE:
            raise ValueError(
                f"`method='matrix'` takes at most {MAX_MATRIX_SIDE} pixels a side. "
                f"Use 'auto' or 'fft', and serve a SavedModel made without `for_export`. "
                f"Received: a map of size {size}"
            )
        keeps_constant = self.domain.has_dirichlet or self.domain.zeros or self._is_screened
        only_constant = not keeps_constant and known == [1] * len(size)
        if only_constant and self.operator.source is not IMAGE_AND_GRADIENT:
            raise ValueError(
                "The solve is zero for every input: a single pixel holds only the constant term, "
                "which this boundary drops. Solve before the last pooling. Received: a map of "
                f"size {size}, boundary={self.domain.boundary!r}, padding={self.domain.padding}"
            )

    def __call__(self, x: Tensor, training: bool = False) -> Tensor:
        self.check_size(tuple(x.shape[1:-1]))
        run = partial(self._run, Context.of(x, training))
        if not isinstance(self.screening, float):  # It needs a gradient too.
            return run(self.operator, x)
        # The operator is linear, so its backward pass is its adjoint and stores nothing.
        forward, backward = partial(run, self.operator), partial(run, self.operator.adjoint)
        return backend.with_gradient(forward, backward, x)

    def _run(self, context: Context, operator: Operator, x: Tensor) -> Tensor:
        axes = self.domain.axes(ops.shape(x)[1:-1])
        channels = x.shape[-1] // operator.source.block_count(len(axes))
        dtype = keras.backend.standardize_dtype(x.dtype)

        def by_fft() -> Tensor:
            # The grid is the whole ring, on which the corner lies `zeros` points before the end.
            grid = self._grid(len(axes), margin=2 * self.domain.zeros, corner=-self.domain.zeros)
            return _apply(
                operator, grid, FFTMethod(axes, channels, self.screening, dtype, context), x
            )

        def by_matrix() -> Tensor:
            beyond = self._padding_in_use()
            grid = self._grid(len(axes), margin=len(beyond), corner=-1 if beyond else 0)
            method = MatrixMethod(axes, beyond, channels, self.screening, dtype, context.exportable)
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
        if self.domain.zeros and self.operator.takes_differences:
            offsets.append(0)
        if self.domain.zeros and self._has_corner and POTENTIAL in self.operator:
            offsets.append(self.domain.zeros)
        return offsets

    def _grid(self, rank: int, margin: int, corner: int) -> Grid:
        return self.domain.grid(rank, margin, corner if self._has_corner else None)


def _apply(operator: Operator, grid: Grid, method: FFTMethod | MatrixMethod, x: Tensor) -> Tensor:
    source = backend.fuse(lambda x: method.arrange(operator.source.write(grid, x)), x)
    return backend.fuse(lambda u: operator.read(grid, method.restore(u), x), method.invert(source))
