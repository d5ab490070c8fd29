"""Variants of FBR's bank, match and start, to learn which of them matter."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras.regularizers import L2
from scipy import ndimage

from keras_fbr import FBR, BankInitializer, Combined, StrengthScheduler, banks
from keras_fbr.banks.sampling import distinct, plane
from keras_fbr.experiments import Arm
from keras_fbr.kernels import spatial_kernels

Size = tuple[int, ...]
PAPERS_BANK = partial(banks.get, "gabor+lm")


def both_signs(size: Size) -> np.ndarray:
    return np.concatenate([PAPERS_BANK(size), -PAPERS_BANK(size)])


def both_phases(size: Size) -> np.ndarray:
    """Adds the imaginary parts of the Gabor filters."""
    x, y = plane(size, "Gabor")
    odd = [
        np.exp(-(x**2 + y**2) * f**2 / 2) * np.sin(2 * np.pi * f * (x * np.cos(a) + y * np.sin(a)))
        for f in np.geomspace(1 / max(size), 1 / 2, 7)
        for a in np.pi * np.arange(10) / 10
    ]
    return distinct(np.concatenate([PAPERS_BANK(size), odd]))


def blurred(size: Size) -> np.ndarray:
    """The Gaussian bank at about twice its scales."""
    return distinct(
        ndimage.gaussian_filter(banks.gaussian(size), 1.7, mode="constant", axes=(1, 2))
    )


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


def first_half_only() -> list[keras.callbacks.Callback]:
    return [StrengthScheduler(lambda epoch, strength: strength * (epoch == 0))]


VARIANTS = [
    variant("exact", PAPERS_BANK, match="exact"),
    variant("exact-unit-norm", PAPERS_BANK, match="exact", amplitude=1),
    variant("exact-both-signs", both_signs, match="exact"),
    variant("scaled", PAPERS_BANK),
    variant("scaled-both-phases", both_phases),
    variant("gaussian-no-decay", decay=0),
    variant("gaussian-strong", pull=0.1),
    variant("papers-bank+init", PAPERS_BANK, pull=0),
    variant("blurred+init", blurred, pull=0),
    variant("gaussian-no-decay+init", decay=0),
    variant("fixed-strengths+init"),
    replace(variant("first-half+init"), callbacks=first_half_only),
]
