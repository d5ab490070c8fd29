"""The penalty that `regularize` attaches by default. docs/results.md has the evidence."""

import keras
import numpy as np
from keras import layers, ops

from keras_fbr.kernels import Kernel
from keras_fbr.regularizers import FBR

MAX_STRENGTH = 1e-2
# The most that the term of one kernel adds to the loss at first.
GENTLE_PENALTY, DECAY_PENALTY = 0.1, 0.5
PULL_PER_DECAY = 3
# These scale with their input, so a batch norm behind them still undoes a kernel's amplitude.
SCALE_PRESERVING = layers.MaxPooling1D, layers.MaxPooling2D, layers.MaxPooling3D


def default_bank(size: tuple[int, ...]) -> str:
    """Smooth oriented filters where a kernel has room for them, and a full basis elsewhere."""
    return "gaussian" if len(size) == 2 and min(size) >= 3 else "dct"


def default_penalty(kernel: Kernel) -> list[keras.regularizers.Regularizer]:
    """Return the terms for a kernel, its FBR first.

    A strong pull with weight decay does best from scratch. But the pull would erase what a trained
    kernel knows, and without a batch norm after it, decay can shrink a deep network to nothing.
    """
    bank = default_bank(kernel.size)
    is_linear = kernel.owner.activation is keras.activations.linear
    if not (is_linear and _feeds_new_batch_norm(kernel.layer)):
        return [FBR(_strength(kernel, GENTLE_PENALTY), bank=bank, match="scaled")]
    decay = _strength(kernel, DECAY_PENALTY)
    return [FBR(PULL_PER_DECAY * decay, bank=bank, match="scaled"), keras.regularizers.L2(decay)]


def _strength(kernel: Kernel, penalty: float) -> float:
    """Both terms are at most the kernel's squared norm, however wide or large it is."""
    squared_norm = float(np.nansum(np.square(kernel.values())))
    return float(f"{penalty / max(squared_norm, penalty / MAX_STRENGTH):.2g}")


def _feeds_new_batch_norm(layer: keras.Layer) -> bool:
    """Whether the layer's output goes only to batch norms that have yet to see an image."""
    takers = [node.operation for node in layer._outbound_nodes]
    return bool(takers) and all(
        _feeds_new_batch_norm(taker) if isinstance(taker, SCALE_PRESERVING) else _is_new_norm(taker)
        for taker in takers
    )


def _is_new_norm(layer: keras.Operation) -> bool:
    is_norm = isinstance(layer, layers.BatchNormalization) and layer.trainable
    return is_norm and bool(ops.all(ops.equal(layer.moving_variance, 1)))
