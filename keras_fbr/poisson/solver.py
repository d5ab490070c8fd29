"""A solver: the settings that layers and functions share, and running an operator with them."""

import math
from dataclasses import dataclass, replace
from functools import partial

from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor
from keras_fbr.poisson.choice import (
    FORMS_SIDE,
    MAX_MATRIX_SIDE,
    ONE_PASS_SIDE,
    PORTABLE_POTENTIAL_SIDE,
    POTENTIAL_SIDE,
    takes_matrix,
)
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.domain import Domain
from keras_fbr.poisson.fft import FFTMethod
from keras_fbr.poisson.forms import call_in_forms
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import MatrixMethod
from keras_fbr.poisson.operators import IMAGE_AND_GRADIENT, POTENTIAL, PROJECT, Operator
from keras_fbr.poisson.products import Products
from keras_fbr.poisson.spectral import apply_in_spectrum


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
        if self.domain.has("dirichlet") and self.operator.takes_differences:
            raise ValueError(
                "`boundary` must be 'padded', 'periodic' or 'neumann' for gradient fields: a "
                "Dirichlet gradient would need n + 1 values an axis. Use `GreenFunctionConv`, `LI` "
                f"or `solve` on the Laplacian instead. Received: boundary={self.domain.boundary!r}"
            )

    @property
    def _is_screened(self) -> bool:
        return not isinstance(self.screening, float) or self.screening > 0

    @property
    def _green(self) -> Green:
        return Green(self.screening, drops_mean=self.operator.takes_differences)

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
        keeps_constant = self.domain.has("dirichlet") or self.domain.zeros or self._is_screened
        only_constant = not keeps_constant and known == [1] * len(size)
        if only_constant and self.operator.source is not IMAGE_AND_GRADIENT:
            raise ValueError(
                "The solve is zero for every input: a single pixel holds only the constant term, "
                "which this boundary drops. Solve before the last pooling. Received: a map of "
                f"size {size}, boundary={self.domain.boundary!r}, padding={self.domain.padding}"
            )

    def __call__(self, x: Tensor, training: bool = False) -> Tensor:
        self.check_size(tuple(x.shape[1:-1]))
        context = Context.of(x, training)
        forward = partial(self._run, context, self.operator)
        if context.exportable and backend.in_tensorflow_graph() and not backend.in_xla(x):
            forward = partial(self._in_forms, context)
        if not isinstance(self.screening, float):  # It needs a gradient too.
            return forward(x)
        # The operator is linear, so its backward pass is its adjoint and stores nothing.
        return backend.with_gradient(forward, partial(self._run, context, self.operator.adjoint), x)

    def _in_forms(self, context: Context, x: Tensor) -> Tensor:
        """The graph may be exported, and then run on any device or converted for any runtime."""

        def native(method: str, x: Tensor, screening: Tensor = self.screening) -> Tensor:
            solver = replace(self, method=method, screening=screening)
            return solver._run(replace(context, exportable=False, tf32=False), self.operator, x)

        def portable(x: Tensor, screening: Tensor = self.screening) -> Tensor:
            solver = replace(self, screening=screening)
            if not is_portable:
                return solver._run(context, self.operator, x)
            return solver._by_matrix(self.operator, x, True, Products(x, quantizable=True))

        is_portable = _longest_side(x) <= (
            MAX_MATRIX_SIDE if self.method == "matrix" else FORMS_SIDE
        )
        # A GPU would round the factors of products to TF32.
        by_device = {"GPU": partial(native, "fft")}
        if is_portable:
            by_device["CPU"] = partial(native, self.method)
        if not isinstance(self.screening, float):
            return call_in_forms(portable, by_device, x, self.screening)
        # A call that a tape records would always run the portable form.
        return call_in_forms(portable, by_device, ops.stop_gradient(x))

    def _run(self, context: Context, operator: Operator, x: Tensor) -> Tensor:
        def by_matrix() -> Tensor:
            return self._by_matrix(operator, x, context.exportable, Products(x, context.tf32))

        by_fft = partial(self._by_fft, context, operator, x)
        matrix = self.method == "matrix"
        if self.method == "auto" and not context.tf32:
            axes = self.domain.axes(ops.shape(x)[1:-1])
            portable = context.exportable or context.xla_on_cpu
            matrix = takes_matrix(axes, _solves(operator, x), portable)
        if isinstance(matrix, bool):
            return by_matrix() if matrix else by_fft()
        return ops.cond(matrix, by_matrix, by_fft)

    def _by_fft(self, context: Context, operator: Operator, x: Tensor) -> Tensor:
        axes, zeros = self.domain.axes(ops.shape(x)[1:-1]), self.domain.zeros
        # The grid is the whole ring, on which the corner lies `zeros` points before the end.
        grid = self._grid(len(axes), margin=2 * zeros, corner=-zeros)
        method = FFTMethod(axes, _solves(operator, x), self._green, ops.dtype(x), context)
        y = _apply(operator, grid, method, x)
        is_projection = operator == PROJECT and not self._is_screened
        if is_projection and self.domain.has("neumann") and _longest_side(x) > ONE_PASS_SIDE:
            # The potential's rounding error reaches `y` as a gradient, which a projection finds.
            return y + _apply(operator, grid, method, x - y)
        return y

    def _by_matrix(
        self, operator: Operator, x: Tensor, exportable: bool, products: Products
    ) -> Tensor:
        axes = self.domain.axes(ops.shape(x)[1:-1])
        limit = PORTABLE_POTENTIAL_SIDE if products.quantizable else POTENTIAL_SIDE
        # Training at unknown sizes keeps the faster way where its potentials stay small.
        side = _longest_side(x, math.inf if exportable or self.domain.has("neumann") else 0)
        in_spectrum = side > limit and (products.quantizable or operator.takes_differences)
        # Offsets past the last pixel: differences reach the first, and potentials the corner.
        reaches = {
            0: operator.takes_differences and not in_spectrum,
            self.domain.zeros: self._has_corner and POTENTIAL in operator,
        }
        beyond = tuple(offset for offset, used in reaches.items() if used and self.domain.zeros)
        grid = self._grid(len(axes), margin=len(beyond), corner=-1 if beyond else 0)
        if in_spectrum:
            return apply_in_spectrum(operator, grid, axes, beyond, self._green, products, x)
        solves = _solves(operator, x)
        method = MatrixMethod(axes, beyond, solves, self._green, exportable, products)
        return _apply(operator, grid, method, x)

    def _grid(self, rank: int, margin: int, corner: int) -> Grid:
        return self.domain.grid(rank, margin, corner if self._has_corner else None)


def _solves(operator: Operator, x: Tensor) -> int:
    return x.shape[-1] // operator.source.block_count(len(x.shape) - 2)


def _longest_side(x: Tensor, unknown: float = math.inf) -> float:
    return max(n if isinstance(n, int) else unknown for n in x.shape[1:-1])


def _apply(operator: Operator, grid: Grid, method: FFTMethod | MatrixMethod, x: Tensor) -> Tensor:
    source = backend.fuse(lambda x: method.arrange(operator.source.write(grid, x)), x)

    def read(u: Tensor) -> Tensor:
        return operator.with_image(operator.target.read(grid, method.restore(u)), x)

    return backend.fuse(read, method.invert(source))
