"""The minimum's gradient: one more solve with the same matrix, and no stored iterations."""

from functools import partial

import keras
from keras import ops

from keras_fbr import backend
from keras_fbr.backend import Tensor
from keras_fbr.poisson.weighted.iteration import Problem, minimize
from keras_fbr.poisson.weighted.stencil import differences, inflow


def differentiable_minimum(problem: Problem, tolerance: float, max_iterations: int) -> Tensor:
    """The minimum, stacked on its rounding error. All of the gradient goes through the first."""
    unflatten = partial(keras.tree.pack_sequence_as, problem)

    def forward(*inputs: Tensor) -> Tensor:
        u, converged = minimize(unflatten(inputs), tolerance, max_iterations)
        backend.require(
            converged,
            f"The solve did not converge within max_iterations={max_iterations}. Long thin masks "
            "and weights of very different sizes need the most. Raise `max_iterations`.",
        )
        return u

    def backward(inputs: list[Tensor], u: Tensor, upstream: Tensor) -> list[Tensor]:
        upstream = upstream[0]
        field, weights, values, confidence, _ = unflatten(inputs)
        zeros = ops.zeros_like(upstream)
        adjoint_problem = Problem([zeros] * len(field), weights, zeros, confidence, upstream)
        adjoint = differentiable_minimum(adjoint_problem, tolerance, max_iterations)
        slopes = _slopes(adjoint)
        # The two forms are equal. The first also holds at infinity, and the second rounds less.
        is_firm = confidence > 1
        by_values = ops.where(
            is_firm,
            upstream - inflow(weights, slopes),
            ops.where(is_firm, zeros, confidence) * adjoint[0],
        )
        gradients = Problem(
            [weight * slope for weight, slope in zip(weights, slopes, strict=True)],
            [s * (f - d) for s, f, d in zip(slopes, field, _slopes(u), strict=True)],
            by_values,
            adjoint[0] * (values - u[0] - u[1]),
            adjoint[0],
        )
        return keras.tree.flatten(gradients)

    return backend.with_gradients(forward, backward, keras.tree.flatten(problem))


def _slopes(u: Tensor) -> list[Tensor]:
    return [a + b for a, b in zip(differences(u[0]), differences(u[1]), strict=True)]
