"""A solver: the settings that layers and functions share, and running an operator with them."""

from dataclasses import dataclass
from functools import partial

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import make_axis
from keras_fbr.poisson.choice import MAX_MATRIX_SIDE, choose_method
from keras_fbr.poisson.fft import FFTMethod
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import MatrixMethod
from keras_fbr.poisson.operators import POTENTIAL, Operator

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

    def check_size(self, size: tuple[int | None, ...]) -> None:
        if 0 in size:
            raise ValueError(f"Maps must have at least one pixel. Received: a map of size {size}")
        if self.method == "matrix" and any(n and n > MAX_MATRIX_SIDE for n in size):
            raise ValueError(
                f"`method='matrix'` takes at most {MAX_MATRIX_SIDE} pixels a side. "
                f"Use 'auto' or 'fft'. Received: a map of size {size}"
            )

    def __call__(self, x: Tensor, portable: bool = False) -> Tensor:
        """With `portable`, "auto" keeps to operations that every runtime has, where it can."""
        self.check_size(tuple(x.shape[1:-1]))
        # Asked once, because the backward pass may be traced outside the forward pass's context.
        plan = partial(self._plan, portable, backend.in_xla(x))

        def run(operator: Operator, x: Tensor) -> Tensor:
            grid, method = plan(operator, x)
            source = backend.fuse(lambda x: method.arrange(operator.source.write(grid, x)), x)
            solution = method.invert(source)
            return backend.fuse(lambda u: operator.read(grid, method.restore(u), x), solution)

        return backend.linear(partial(run, self.operator), partial(run, self.operator.adjoint), x)

    def _plan(
        self, portable: bool, in_xla: bool, operator: Operator, x: Tensor
    ) -> tuple[Grid, FFTMethod | MatrixMethod]:
        axes = [make_axis(n, self.boundary, self.zeros) for n in ops.shape(x)[1:-1]]
        rank, dtype = len(axes), keras.backend.standardize_dtype(x.dtype)
        channels = x.shape[-1] // operator.source.block_count(rank)
        name = self.method
        if name == "auto":
            # The FFT in pieces is slower than the products over the whole portable range.
            name = choose_method(axes, channels, portable or (in_xla and backend.on_cpu()))
        method: FFTMethod | MatrixMethod
        if name == "fft":
            margin, corner = 2 * self.zeros, -self.zeros
            method = FFTMethod(axes, channels, dtype, portable, in_xla)
        else:
            # Of the padding, only the point after the last pixel and the corner are ever used.
            used = [0] * operator.takes_differences + [self.zeros] * (POTENTIAL in operator)
            beyond = used if self.zeros else []
            margin, corner = len(beyond), -1 if beyond else 0
            method = MatrixMethod(axes, beyond, channels, dtype, portable)
        wraps = self.boundary == "padded"
        return Grid(rank, margin, wraps, corner if wraps else None), method
