import random
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_fbr.arguments import check_integer
from keras_fbr.banks import lookup


@keras.saving.register_keras_serializable(package="keras_fbr")
class BankInitializer(keras.initializers.Initializer):
    """Starts each slice of a convolution kernel as a random multiple of a random bank filter.

    The multiples are normal, and give the kernel the variance of Keras's default
    `"glorot_uniform"` whatever the amplitude of the bank.

    Args:
        bank: Names of families in `keras_fbr.banks`, joined by `+`, or an array `(count, *size)`.
        seed: An integer gives the same kernel at every call. With `None` each call differs,
            and `keras.utils.set_random_seed` makes the calls repeatable.

    Call arguments:
        shape: A kernel's shape, `(*size, in, out)`.
        dtype: The dtype of the result, `keras.config.floatx()` by default.

    Example:

    >>> layer = keras.layers.Conv2D(32, 7, kernel_initializer=keras_fbr.BankInitializer())
    """

    def __init__(self, bank: ArrayLike = "gabor+lm", seed: int | None = None) -> None:
        self.bank = lookup.check_bank(bank)
        if not isinstance(self.bank, str) and not self.bank.any():
            raise ValueError("`bank` must have a nonzero filter to start from. Received: zeros")
        if seed is not None:
            check_integer("seed", seed, minimum=0)
        self.seed = seed

    def __call__(self, shape: Sequence[int], dtype: str | None = None) -> Any:
        filters = lookup.get(self.bank, lookup.kernel_size(shape))
        rows = filters.reshape(len(filters), -1)
        rows = lookup.unit_norm(rows[rows.any(axis=1)]).astype("float32")
        generator = np.random.default_rng(
            random.getrandbits(32) if self.seed is None else self.seed
        )
        count = shape[-2] * shape[-1]
        slices = rows.T[:, generator.integers(len(rows), size=count)]
        slices *= generator.normal(scale=lookup.glorot_norm(shape), size=count)
        return keras.ops.cast(slices.reshape(shape), dtype or keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return {"bank": lookup.bank_config(self.bank), "seed": self.seed}
