from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_fbr import arrays
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.regularizers.combined import Combined


class Coordinates(Combined):
    """The regularizer of a variable that holds `θ`, where each slice of the kernel is `basis @ θ`.

    It is L2 on `θ`, plus the layer's own regularizer on the real kernel. It takes over the
    variable's constraint too. `Prior` makes it anew when it is built, so it is never saved.
    """

    def __init__(
        self, variable: keras.Variable, basis: keras.Variable, strength: keras.Variable
    ) -> None:
        super().__init__(variable.regularizer)
        self.basis, self.strength = basis, strength
        self.constraint = variable.constraint
        variable.regularizer, variable.constraint = self, None

    def kernel(self, theta: Any) -> Tensor:
        kernel = self._apply(arrays.matmul, theta)
        return kernel if self.constraint is None else self.constraint(kernel)

    def theta(self, kernel: Any) -> Tensor:
        # `ops.solve` does not take TensorFlow's variables.
        return self._apply(lambda basis, x: ops.solve(1 * basis, x), kernel)

    def _apply(self, product: Callable[[Tensor, Tensor], Tensor], x: Any) -> Tensor:
        x, basis = self._tensor(x), self.basis.value
        return xp.reshape(product(basis, xp.reshape(x, (basis.shape[0], -1))), x.shape)

    def __call__(self, x: Any) -> Any:
        x = self._tensor(x)
        decay = self.strength.value * arrays.sum_of_squares(x)
        decay = arrays.as_dtype(decay, keras.config.floatx())
        return decay + super().__call__(self.kernel(x)) if self.regularizers else decay

    def _tensor(self, x: Any) -> Tensor:
        return arrays.as_dtype(x.value if isinstance(x, keras.Variable) else x, self.basis.dtype)
