import math
from collections.abc import Sequence
from typing import Any

import keras

from keras_fbr import arrays, backend
from keras_fbr.arguments import check_choice
from keras_fbr.arrays import xp
from keras_fbr.regularizers.strength import Strength, widened

Axes = int | Sequence[int]


@keras.saving.register_keras_serializable(package="keras_fbr")
class Orthogonality(keras.regularizers.Regularizer):
    """Penalizes correlation between the kernels of a Dense or convolution layer.

    `W` has one column for each output channel.

    Args:
        strength: The weight of the penalty.
        kind: `"frobenius"` is `‖WᵀW − I‖`, the FBR paper's equation 11. `"so"` (soft
            orthogonality) is its square. `"dso"` (double soft) adds `‖WWᵀ − I‖²` to that.
        output_axis: The kernel's axis or axes of output channels: -1 for most layers, -2 for a
            transposed convolution, `(-2, -1)` for a depthwise one. `regularize` sets it.

    Call arguments:
        x: A kernel of rank 2 or more. The result is a scalar.

    Example:

    >>> float(keras_fbr.Orthogonality(1.0, kind="so")(2 * np.eye(3)))
    27.0
    """

    def __init__(self, strength: float, kind: str = "frobenius", *, output_axis: Axes = -1) -> None:
        check_choice("kind", kind, ("frobenius", "so", "dso"))
        self.strengths = {"strength": Strength("strength", strength)}
        self.kind = kind
        self.output_axis = check_output_axis(output_axis)

    @property
    def strength(self) -> float:
        return self.strengths["strength"].value

    def __call__(self, x: Any) -> Any:
        error = orthogonality_error(widened(x), self.kind, self.output_axis)
        return self.strengths["strength"].times(error)

    def __repr__(self) -> str:
        return f"Orthogonality({self.strength:g}, kind={self.kind!r})"

    def get_config(self) -> dict[str, Any]:
        return {"strength": self.strength, "kind": self.kind, "output_axis": self.output_axis}


def check_output_axis(output_axis: Axes) -> Axes:
    axes = tuple(output_axis) if isinstance(output_axis, Sequence) else output_axis
    if axes not in (-1, -2, (-2, -1)):
        raise ValueError(
            "`output_axis` must be -1, -2 (transposed convolutions) or (-2, -1) (depthwise ones). "
            f"Received: output_axis={output_axis!r}"
        )
    return axes


def weight_matrix(kernel: Any, output_axis: Axes) -> Any:
    """Return the paper's `W`, with one column for each output channel."""
    if len(kernel.shape) < 2:
        raise ValueError(
            "Orthogonality needs a Dense or convolution kernel, of rank 2 or more. "
            f"Received: a weight of shape {tuple(kernel.shape)}"
        )
    if output_axis == -2:
        kernel = keras.ops.swapaxes(kernel, -2, -1)
    outputs = math.prod(kernel.shape[-2:]) if output_axis == (-2, -1) else kernel.shape[-1]
    return keras.ops.reshape(kernel, (-1, outputs))


def orthogonality_error(kernel: Any, kind: str, output_axis: Axes) -> Any:
    """Equation 11 and its squared relatives, all from the smaller of the two Gram matrices."""
    matrix = weight_matrix(kernel, output_axis)
    rows, outputs = matrix.shape
    tall = matrix if rows >= outputs else _transposed(matrix)
    smaller = arrays.sum_of_squares(_gram(tall) - arrays.identity(min(rows, outputs), matrix))
    # The larger Gram matrix has the same eigenvalues, and a zero for each further row.
    if kind == "dso":
        return 2 * smaller + abs(rows - outputs)
    squared = smaller + max(outputs - rows, 0)
    if kind == "so":
        return squared
    # The root's slope is infinite at an orthogonal kernel. Zero is a subgradient there.
    at_zero = arrays.cast(squared == 0, squared.dtype)
    return xp.sqrt(squared + at_zero) * (1 - at_zero)


def _gram(matrix: Any) -> Any:
    """`WᵀW`, whose backward pass takes one product where the automatic one takes two."""
    return backend.with_gradient(
        lambda w: arrays.matmul(_transposed(w), w),
        lambda gradient: arrays.matmul(matrix, gradient + _transposed(gradient)),
        matrix,
    )


def _transposed(matrix: Any) -> Any:
    return arrays.transpose(matrix, (1, 0))
