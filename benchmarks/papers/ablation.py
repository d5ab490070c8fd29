"""Variants of FBR's bank, match and start, to learn which of them matter."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras.regularizers import L2

from keras_fbr import FBR, BankInitializer, Combined, banks
from keras_fbr.experiments import Arm
from keras_fbr.kernels import spatial_kernels

Size = tuple[int, ...]
PAPERS_BANK = partial(banks.get, "gabor+lm")


def variant(
    name: str,
    bank: Callable[[Size], np.ndarray] = banks.gaussian,
    pull: float = 0.03,
    decay: float = 0.01,
    match: str = "scaled",
    amplitude: float | None = None,
) -> Arm:
    """An arm with FBR and L2 on every kernel. If `name` ends in "+init" they start at the bank."""

    def build(new_model: Callable[[], keras.Model], _: Any) -> keras.Model:
        model = new_model()
        for kernel in spatial_kernels(model):
            filters, shape = bank(kernel.size), kernel.variable.shape
            norm = amplitude or banks.lookup.glorot_norm(shape)
            fbr = FBR(pull, bank=filters, match=match, amplitude=norm) if pull else None
            kernel.variable.regularizer = kernel.layer.kernel_regularizer = Combined(fbr, L2(decay))
            if name.endswith("+init"):
                kernel.variable.assign(BankInitializer(filters)(shape))
        return model

    return Arm(name, build)


VARIANTS = [
    variant("exact", PAPERS_BANK, match="exact"),
    variant("exact-unit-norm", PAPERS_BANK, match="exact", amplitude=1),
    variant("scaled", PAPERS_BANK),
    variant("gaussian-no-decay", decay=0),
    variant("gaussian-strong", pull=0.1),
    variant("papers-bank+init", PAPERS_BANK, pull=0),
    variant("fixed-strengths+init"),
]
