"""A solver: the settings that layers and functions share, and running an operator with them."""

from functools import partial
from typing import NamedTuple

from keras import ops

from keras_fbr import backend
from keras_fbr.arguments import check_choice
from keras_fbr.backend import Tensor
from keras_fbr.poisson.choice import FORMS_SIDE, MAX_MATRIX_SIDE
from keras_fbr.poisson.context import Context
from keras_fbr.poisson.domain import Domain
from keras_fbr.poisson.forms import call_in_forms
from keras_fbr.poisson.operators import IMAGE_AND_GRADIENT, Operator
from keras_fbr.poisson.plans import Equation, by_matrix, longest_side, make_plan
from keras_fbr.reuse import compiled_on_reuse


class Solver(NamedTuple):
    """Runs `operator` on channels-last maps of float32 or float64.

    `screening` is `None` if each call brings a tensor with one value for each solve.
    """

    operator: Operator
    domain: Domain
    method: str
    screening: float | None = 0.0

    def check_settings(self) -> None:
        check_choice("method", self.method, ("auto", "fft", "matrix"))
        if self.domain.has("dirichlet") and self.operator.takes_differences:
            raise ValueError(
                "`boundary` must be 'padded', 'periodic' or 'neumann' for gradient fields: a "
                "Dirichlet gradient would need n + 1 values an axis. Use `GreenFunctionConv`, `LI` "
                f"or `solve` on the Laplacian instead. Received: boundary={self.domain.boundary!r}"
            )

    def check_size(self, size: tuple[Tensor, ...]) -> None:
        self.domain.axes(size)  # Refuses settings for another number of axes.
        known = [n for n in size if isinstance(n, int)]
        if self.method == "matrix" and max(known, default=0) > MAX_MATRIX_SIDE:
            raise ValueError(
                f"`method='matrix'` takes at most {MAX_MATRIX_SIDE} pixels a side. "
                f"Use 'auto' or 'fft', and serve a SavedModel made without `for_export`. "
                f"Received: a map of size {size}"
            )
        keeps_constant = self.domain.has("dirichlet") or self.domain.zeros or self.screening != 0
        only_constant = not keeps_constant and known == [1] * len(size)
        if only_constant and self.operator.source is not IMAGE_AND_GRADIENT:
            raise ValueError(
                "The solve is zero for every input: a single pixel holds only the constant term, "
                "which this boundary drops. Solve before the last pooling. Received: a map of "
                f"size {size}, boundary={self.domain.boundary!r}, padding={self.domain.padding}"
            )

    @backend.uncompiled
    def __call__(self, x: Tensor, screening: Tensor = None, training: bool = False) -> Tensor:
        self.check_size(tuple(x.shape[1:-1]))
        inputs = (x,) if screening is None else (x, screening)
        return _solve(self, Context.of(x, training), inputs=inputs)

    @property
    def equation(self) -> Equation:
        return Equation(self.operator, self.domain, self.screening)


@compiled_on_reuse
def _solve(solver: Solver, context: Context, *, inputs: tuple[Tensor, ...]) -> Tensor:
    forward = partial(_run, solver, context)
    if context.exportable and backend.TENSORFLOW and not context.in_xla:
        forward = partial(_in_forms, solver, context)
    if solver.screening is None:  # It needs a gradient too.
        return forward(*inputs)
    return backend.with_gradient(forward, partial(_adjoint, solver, context), *inputs)


def _adjoint(solver: Solver, context: Context, x: Tensor) -> Tensor:
    """The operator is linear, so its backward pass is its adjoint and stores nothing."""
    adjoint = solver._replace(operator=solver.operator.adjoint)
    if context.exportable and not context.in_xla:  # A SavedModel stores one level of gradients.
        return _run(adjoint, context, x)
    # Higher derivatives could pass neither a cast of memory nor a loop over pieces.
    forward, backward = (partial(function, adjoint, context) for function in (_run, _adjoint))
    return backend.with_gradient(forward, backward, x)


def _run(solver: Solver, context: Context, x: Tensor, screening: Tensor = None) -> Tensor:
    return make_plan(solver.equation, solver.method, context, like=x)(x, screening)


def _in_forms(solver: Solver, context: Context, x: Tensor, screening: Tensor = None) -> Tensor:
    """The graph may be exported, and then run on any device or converted for any runtime."""

    def portable(x: Tensor, screening: Tensor = None) -> Tensor:
        if longest_side(x) > (MAX_MATRIX_SIDE if solver.method == "matrix" else FORMS_SIDE):
            return _run(solver, context, x, screening)
        return by_matrix(solver.equation, context, x, quantizable=True)(x, screening)

    own = context._replace(exportable=False, tf32=False)
    by_device = {
        "CPU": partial(_run, solver, own._replace(on_cpu=True)),
        # A GPU would round the factors of products to TF32.
        "GPU": partial(_run, solver._replace(method="fft"), own._replace(on_cpu=False)),
    }
    if screening is not None:
        return call_in_forms(portable, by_device, x, screening)
    # A call that a tape records would always run the portable form.
    return call_in_forms(portable, by_device, ops.stop_gradient(x))
