"""A plan: the method, grid and constants that solve an equation on maps of one shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from keras import ops

from keras_fbr import arrays
from keras_fbr.backend import Tensor
from keras_fbr.poisson import steps
from keras_fbr.poisson.axes import Axis, Padded
from keras_fbr.poisson.choice import (
    ONE_PASS_SIDE,
    PORTABLE_POTENTIAL_SIDE,
    POTENTIAL_SIDE,
    takes_matrix,
)
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.domain import Domain
from keras_fbr.poisson.green import Green
from keras_fbr.poisson.grid import Grid
from keras_fbr.poisson.matrix import MatrixMethod
from keras_fbr.poisson.operators import POTENTIAL, PROJECT, Operator
from keras_fbr.poisson.packed_fft import PackedFFT
from keras_fbr.poisson.products import Products
from keras_fbr.poisson.real_fft import RealFFT
from keras_fbr.poisson.spectral import apply_in_spectrum
from keras_fbr.reuse import kept_on_reuse

# It takes a map, and the screening of each solve or `None`.
type Plan = Callable[[Tensor, Tensor], Tensor]


class Equation(NamedTuple):
    operator: Operator
    domain: Domain
    screening: float | None

    @property
    def green(self) -> Green:
        return Green(self.screening, drops_mean=self.operator.takes_differences)

    @property
    def has_corner(self) -> bool:
        """Whether Algorithm B fixes the potential's constant. Screening leaves none open."""
        return self.domain.boundary == "padded" and self.screening == 0

    def axes(self, x: Tensor) -> list[Axis]:
        return self.domain.axes(arrays.shape(x)[1:-1])

    def solves(self, x: Tensor) -> int:
        return x.shape[-1] // self.operator.source.block_count(len(x.shape) - 2)

    def grid(self, x: Tensor, context: Context, margin: int, corner: int) -> Grid:
        grid = self.domain.grid(len(x.shape) - 2, margin, corner if self.has_corner else None)
        return replace(grid, is_compiled=context.compiles_passes)


@kept_on_reuse
def make_plan(equation: Equation, method: str, context: Context, *, like: Tensor) -> Plan:
    matrix = method == "matrix"
    if method == "auto" and not context.tf32:
        matrix = takes_matrix(equation.axes(like), context)
    if isinstance(matrix, bool):
        return (by_matrix if matrix else by_fft)(equation, context, like)
    return lambda x, screening: ops.cond(
        matrix,
        lambda: by_matrix(equation, context, x)(x, screening),
        lambda: by_fft(equation, context, x)(x, screening),
    )


def by_fft(equation: Equation, context: Context, like: Tensor) -> Plan:
    operator, domain, screening = equation
    axes, solves, dtype = equation.axes(like), equation.solves(like), ops.dtype(like)
    packs = screening is not None and solves % 2 == 0 and all(isinstance(a, Padded) for a in axes)
    method = (PackedFFT if packs else RealFFT)(axes, solves, equation.green, dtype, context)

    # The grid is the whole ring, on which the corner lies `zeros` points before the end.
    grid = equation.grid(like, context, margin=2 * domain.zeros, corner=-domain.zeros)
    plan = partial(_apply, operator, grid, context, method)
    is_projection = operator == PROJECT and screening == 0
    if not (is_projection and domain.has("neumann") and longest_side(like) > ONE_PASS_SIDE):
        return plan
    # The potential's rounding error reaches `y` as a gradient, which a second projection finds.
    return lambda x, screening: (y := plan(x, screening)) + plan(x - y, screening)


def by_matrix(
    equation: Equation, context: Context, like: Tensor, quantizable: bool = False
) -> Plan:
    operator, domain, _ = equation
    axes, green = equation.axes(like), equation.green
    products = partial(Products, tf32=context.tf32 and not quantizable, quantizable=quantizable)
    limit = PORTABLE_POTENTIAL_SIDE if quantizable else POTENTIAL_SIDE
    # Training at unknown sizes keeps the faster way where its potentials stay small.
    side = longest_side(like, math.inf if context.exportable or domain.has("neumann") else 0)
    in_spectrum = side > limit and (quantizable or operator.takes_differences)
    # Offsets past the last pixel: differences reach the first, and potentials the corner.
    reaches = {
        0: operator.takes_differences and not in_spectrum,
        domain.zeros: equation.has_corner and POTENTIAL in operator,
    }
    outside = tuple(offset for offset, used in reaches.items() if used and domain.zeros)
    grid = equation.grid(like, context, margin=len(outside), corner=-1 if outside else 0)
    if in_spectrum:
        return lambda x, screening: apply_in_spectrum(
            operator, grid, axes, outside, green, products(x), x, screening
        )
    method = MatrixMethod(axes, outside, equation.solves(like), green, context, products(like))
    return partial(_apply, operator, grid, context, method)


def longest_side(x: Tensor, unknown: float = math.inf) -> float:
    return max(n if isinstance(n, int) else unknown for n in x.shape[1:-1])


def _apply(
    operator: Operator,
    grid: Grid,
    context: Context,
    method: MatrixMethod | PackedFFT | RealFFT,
    x: Tensor,
    screening: Tensor,
) -> Tensor:
    def read(u: Tensor) -> Tensor:
        return operator.with_image(operator.target.read(grid, u), x)

    write = partial(operator.source.write, grid)
    return steps.run([write, *method.steps(screening), read], x, context.fuses)
