import hashlib
import random
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_fbr.arguments import check_integer
from keras_fbr.banks import lookup
from keras_fbr.banks.lookup import Bank, BankLike

# A direction in which the filters vary less than this share of the mean counts as missing.
MISSING_SHARE = 1e-3
# The share of a kernel's variance that goes to noise, if the bank alone would cut its rank.
NOISE_SHARE = 0.25


@keras.saving.register_keras_serializable(package="keras_fbr")
class BankInitializer(keras.initializers.Initializer):
    """Starts each slice of a convolution kernel as a random multiple of a random bank filter.

    The multiples are normal, and give the kernel the variance of Keras's default
    `"glorot_uniform"` whatever the amplitude of the bank. If the layer has more outputs than the
    bank has patterns for, as a patch embedding does, noise is mixed in to keep its full rank.

    Args:
        bank: Names of families in `keras_fbr.banks`, joined by `+`, or an array `(count, *size)`.
            `"auto"` is `"gaussian"` where that fits, and otherwise `"dct"`.
        seed: An integer gives the same kernel at every call. With `None` each call differs,
            and `keras.utils.set_random_seed` makes the calls repeatable.

    Call arguments:
        shape: A kernel's shape, `(*size, in, out)`.
        dtype: The dtype of the result, `keras.config.floatx()` by default.

    Example:

    >>> layer = keras.layers.Conv2D(32, 7, kernel_initializer=keras_fbr.BankInitializer())
    """

    def __init__(self, bank: BankLike = "auto", seed: int | None = None) -> None:
        self.bank = Bank(bank)
        if isinstance(self.bank.source, np.ndarray):
            self.bank.directions(self.bank.source.shape[1:])  # Refuses a bank of zeros.
        if seed is not None:
            check_integer("seed", seed, minimum=0)
        self.seed = seed
        self._drawn: set[bytes] = set()

    def __call__(self, shape: Sequence[int], dtype: str | None = None) -> Any:
        rows = self.bank.directions(lookup.kernel_size(shape)).astype("float32")
        generator = np.random.default_rng(
            random.getrandbits(32) if self.seed is None else self.seed
        )
        count, norm = shape[-2] * shape[-1], lookup.glorot_norm(shape)
        slices = rows.T[:, generator.integers(len(rows), size=count)]
        slices *= generator.normal(scale=norm, size=count)
        if _cuts_rank(rows, shape):
            noise = generator.normal(scale=norm / np.sqrt(len(slices)), size=slices.shape)
            slices = np.sqrt(1 - NOISE_SHARE) * slices + np.sqrt(NOISE_SHARE) * noise
        dtype = keras.backend.standardize_dtype(dtype)
        kernel = slices.reshape(shape).astype(dtype)
        self._drawn.add(_digest(kernel))
        return keras.ops.convert_to_tensor(kernel, dtype)

    def drew(self, kernel: np.ndarray) -> bool:
        """Whether it gave exactly these values. It keeps a record, as it cannot repeat a draw."""
        return _digest(kernel) in self._drawn

    def get_config(self) -> dict[str, Any]:
        return {"bank": self.bank.config(), "seed": self.seed}


def _cuts_rank(rows: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether a kernel of these filters would have a lower rank than a random one."""
    variances = np.linalg.svd(rows, compute_uv=False) ** 2
    patterns = np.sum(variances > MISSING_SHARE * variances.sum() / rows.shape[1])
    inputs, outputs = shape[-2:]
    return bool(patterns * inputs < min(rows.shape[1] * inputs, outputs))


def _digest(kernel: np.ndarray) -> bytes:
    return hashlib.sha256(kernel.tobytes()).digest()
