"""Constants and products that keep their precision where the graph will run."""

import math

from keras import ops

from keras_fbr import arrays
from keras_fbr.backend import Tensor


class Products:
    """For one solve of `x`.

    Args:
        tf32: Whether the device keeps only 11 bits of each factor.
        quantizable: Whether a converter may take the constants for weights, and round them.
    """

    def __init__(self, x: Tensor, tf32: bool = False, quantizable: bool = False) -> None:
        self.dtype, self.quantizable = ops.dtype(x), quantizable
        self.splits = tf32 and self.dtype == "float32"
        self._zero = _hidden_zero(x) if quantizable else None
        self._constants: dict[int, tuple[Tensor, Tensor]] = {}

    def constant(self, array: Tensor) -> Tensor:
        """A graph stores each matrix once, however many axes and directions use it."""
        if id(array) not in self._constants:
            tensor = ops.convert_to_tensor(array, self.dtype)
            self._constants[id(array)] = array, tensor + self._zero if self.quantizable else tensor
        return self._constants[id(array)][1]

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if not self.splits:
            return arrays.matmul(a, b)
        (a, a_rest), (b, b_rest) = _split(a), _split(b)
        return (a_rest @ b + a @ b_rest) + a @ b


def _hidden_zero(x: Tensor) -> Tensor:
    """A zero that depends on `x`, so that no converter can fold it."""
    corner = x[(slice(1),) * len(x.shape)]
    return ops.sum(ops.cast(corner > math.inf, x.dtype))


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    """Veltkamp's split of a float32 into its first 11 bits and the rest."""
    scaled = x * (2**13 + 1)
    leading = ops.stop_gradient(scaled - (scaled - x))
    return leading, x - leading
