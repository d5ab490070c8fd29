import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import keras
import numpy as np

from keras_fbr import arrays, backend
from keras_fbr.arguments import check_choice
from keras_fbr.banks import lookup
from keras_fbr.banks.lookup import PAPERS_BANK, Bank, BankLike
from keras_fbr.regularizers.nearest import distance, make_search
from keras_fbr.regularizers.orthogonality import Axes, check_output_axis, orthogonality_error
from keras_fbr.regularizers.strength import Strength, widened

# Added to the squared norm that "relative" divides by, since a kernel may start at zero.
SMALLEST_SQUARED_NORM = 0.01


@keras.saving.register_keras_serializable(package="keras_fbr")
class FBR(keras.regularizers.Regularizer):
    """Filter bank regularization: pulls each slice of a kernel toward its nearest bank filter.

    A slice is the kernel at one input and one output channel. With `W` the kernel as a matrix
    of one column for each output channel, the penalty is the paper's equation 12:

    `strength * Σ_slices min_f ‖slice − f‖² + orthogonality * ‖WᵀW − I‖`

    Pass it to a layer's constructor. For a model that is already built, use `regularize`.

    Args:
        strength: The weight of the distance to the bank, the paper's λ.
        orthogonality: The weight of the orthogonality term, the paper's γ.
        bank: Names of families in `keras_fbr.banks`, joined by `+`, built at each kernel's size,
            or an array `(count, *size)`. 1-D and 3-D kernels need `"dct"` or an array.
        match: `"exact"` is the paper's distance. `"scaled"` is the distance to the nearest
            multiple of a filter, of either sign, and does not depend on `amplitude`.
            `"relative"` divides that by the kernel's squared norm, so it is below 1 at any scale.
        amplitude: Multiplies the bank. `None` means 1 for an array. For a name it means
            `sqrt(2 / (in + out))`, the norm of a slice under Keras's default initializer.
        output_axis: The kernel's axis or axes of output channels: -1 for most layers, -2 for a
            transposed convolution, `(-2, -1)` for a depthwise one. `regularize` sets it.
        attached: Whether `regularize` added it, and so may replace it.

    Call arguments:
        x: A kernel of shape `(*size, in, out)`. The result is a scalar.

    Example:

    >>> regularizer = keras_fbr.FBR(1e-4, orthogonality=1e-2)
    >>> layer = keras.layers.Conv2D(32, 7, kernel_regularizer=regularizer)

    Reference:

    - [Ayyoubzadeh and Wu, 2019](https://arxiv.org/abs/1907.11110)
    """

    def __init__(
        self,
        strength: float = 1e-4,
        orthogonality: float = 0.0,
        bank: BankLike = PAPERS_BANK,
        match: str = "exact",
        amplitude: float | None = None,
        *,
        output_axis: Axes = -1,
        attached: bool = False,
    ) -> None:
        check_choice("match", match, ("exact", "scaled", "relative"))
        if amplitude is not None and not (isinstance(amplitude, Real) and 0 < amplitude < math.inf):
            raise ValueError(
                "`amplitude` must be None or a finite number above zero. "
                f"Received: amplitude={amplitude!r}"
            )
        self.strengths = {
            "strength": Strength("strength", strength),
            "orthogonality": Strength("orthogonality", orthogonality),
        }
        self.bank = Bank(bank)
        self.match = match
        self.amplitude = None if amplitude is None else float(amplitude)
        self.output_axis = check_output_axis(output_axis)
        self.attached = attached

    @property
    def strength(self) -> float:
        return self.strengths["strength"].value

    @property
    def orthogonality(self) -> float:
        return self.strengths["orthogonality"].value

    @backend.uncompiled
    def __call__(self, x: Any) -> Any:
        if self.attached and len(x.shape) == 2:
            # `enable_lora` hands this to both its factors, and only one has spatial patterns.
            return keras.ops.zeros((), keras.config.floatx())
        x = widened(x)
        squares = distance(self.bank, self._exact_amplitude(x.shape), inputs=(x,))
        if self.match == "relative":
            squares = squares / (arrays.sum_of_squares(x) + SMALLEST_SQUARED_NORM)
        penalty = self.strengths["strength"].times(squares)
        if self.strengths["orthogonality"].is_off:
            return penalty
        error = orthogonality_error(x, "frobenius", self.output_axis)
        return penalty + self.strengths["orthogonality"].times(error)

    def filters(self, shape: Sequence[int]) -> np.ndarray:
        """Return the bank for a kernel of this shape, with its amplitude: `(count, *size)`."""
        return self._amplitude(shape) * self.bank.filters(tuple(shape)[:-2])

    def nearest(self, kernel: Any) -> tuple[Any, Any]:
        """Return each slice's filter index, `(in, out)`, and the kernel that it is pulled to."""
        x = widened(kernel)
        indices, found = make_search(self.bank, self._exact_amplitude(x.shape), like=x)(x)
        return keras.ops.cast(keras.ops.reshape(indices, x.shape[-2:]), "int32"), found

    def _amplitude(self, shape: Sequence[int]) -> float:
        lookup.kernel_size(shape)  # Refuses a kernel that has no spatial pattern.
        return self.amplitude or (lookup.glorot_norm(shape) if self.bank.name else 1.0)

    def _exact_amplitude(self, shape: Sequence[int]) -> float | None:
        amplitude = self._amplitude(shape)
        return amplitude if self.match == "exact" else None

    def __repr__(self) -> str:
        return (
            f"FBR({self.strength:.3g}, orthogonality={self.orthogonality:g}, bank={self.bank}, "
            f"match={self.match!r})"
        )

    def get_config(self) -> dict[str, Any]:
        return {
            "strength": self.strength,
            "orthogonality": self.orthogonality,
            "bank": self.bank.config(),
            "match": self.match,
            "amplitude": self.amplitude,
            "output_axis": self.output_axis,
            "attached": self.attached,
        }
