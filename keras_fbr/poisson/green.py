"""Equation 3: one over the Laplacian's spectrum."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.backend import Tensor, TensorFunction

# Plans for many shapes may be kept at once, so a larger spectrum is formed on each call.
LARGEST_KEPT = 2**21


class Green(NamedTuple):
    """`screening` is `None` if each call brings a tensor of one value for each channel."""

    screening: float | None
    # A source that has no mean needs no gain of 1 / screening there, which would amplify rounding.
    drops_mean: bool

    def spectrum(self, eigenvalues: Sequence[Tensor], screening: Tensor, xp: Any) -> Tensor:
        """Without screening the constant term is zero, as in Algorithm A.

        A `screening` for each channel gives a spectrum for each, along a new first axis.
        """
        laplacian, *others = eigenvalues
        for values in others:
            laplacian = laplacian[..., None] + values
        if self.screening is None:
            screening = screening[(..., *[None] * len(eigenvalues))]
        total = laplacian + screening
        return 1 / xp.where((laplacian if self.drops_mean else total) > 0, total, math.inf)

    def on_device(self, eigenvalues: Sequence[Tensor], dtype: str) -> TensorFunction:
        """Return the function from a call's screening to its spectrum.

        The device forms the spectrum, so that a graph stores one vector an axis.
        """
        tensors = backend.cache_constants(
            lambda: [ops.convert_to_tensor(x, dtype) for x in eigenvalues]
        )
        if self.screening is None:
            return lambda screening: self.spectrum(tensors(), screening, arrays.xp)

        def fixed(_: None) -> Tensor:
            return self.spectrum(tensors(), self.screening, arrays.xp)

        is_small = backend.TORCH and math.prod(x.shape[0] for x in eigenvalues) <= LARGEST_KEPT
        return backend.cache_constants(fixed) if is_small else fixed
