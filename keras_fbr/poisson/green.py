"""Equation 3: one over the Laplacian's spectrum."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras import ops

from keras_fbr.backend import Tensor


class Green(NamedTuple):
    """A `screening` for each channel gives a spectrum for each, along a new first axis."""

    screening: Tensor
    # Differences have no mean, so a gain of 1 / screening there would only amplify rounding.
    drops_mean: bool

    def spectrum(self, eigenvalues: Sequence[Tensor], xp: Any = ops) -> Tensor:
        """Without screening the constant term is zero, as in Algorithm A."""
        laplacian, *others = eigenvalues
        for values in others:
            laplacian = laplacian[..., None] + values
        is_scalar = isinstance(self.screening, float)
        shift = self.screening if is_scalar else self.screening[(..., *[None] * len(eigenvalues))]
        total = laplacian + shift
        return 1 / xp.where((laplacian if self.drops_mean else total) > 0, total, math.inf)

    def tensor(self, eigenvalues: Sequence[Tensor], dtype: str) -> Tensor:
        """`spectrum` formed on the device, so that a graph stores one vector an axis."""
        return self.spectrum([ops.convert_to_tensor(x, dtype) for x in eigenvalues])
