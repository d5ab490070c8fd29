"""Whether weights are still as their initializers drew them, or were trained or loaded since."""

import keras
import numpy as np
from keras import ops

from keras_fbr.initializer import BankInitializer
from keras_fbr.internals import all_layers
from keras_fbr.kernels import find_kernels

# Biases are left out: people set them by hand, and an LSTM's does not follow its initializer.
CHECKED_WEIGHTS = ("kernel", "gamma", "embeddings")


def is_fresh(variable: keras.Variable, initializer: keras.Initializer) -> bool | None:
    """Whether a variable still holds its initializer's draw, which Keras's own can repeat.

    The answer is `None` for an initializer that draws other values at each call.
    """
    values = ops.convert_to_numpy(variable)
    if isinstance(initializer, BankInitializer):
        return initializer.drew(values)
    values = values.astype("float32")

    def draw() -> np.ndarray:
        drawn = initializer(variable.shape, dtype=variable.dtype)
        return ops.convert_to_numpy(drawn).astype("float32")

    first = draw()
    # `EinsumDense` scales the draw, and another device may round it differently.
    scale = np.linalg.norm(values) / np.linalg.norm(first) if first.std() else 1
    if np.allclose(values, scale * first, rtol=1e-4, atol=1e-8):
        return True
    return False if np.array_equal(first, draw()) else None


def initializer_slots(model: keras.Layer) -> dict[int, tuple[keras.Layer, str]]:
    """Return, by a weight's `id`, the layer and the attribute that hold its initializer."""
    slots = {
        id(getattr(layer, name, None)): (layer, f"{name}_initializer")
        for layer in all_layers(model)
        for name in CHECKED_WEIGHTS
        if hasattr(layer, f"{name}_initializer")
    }
    return slots | {id(k.variable): (k.owner, k.slot.initializer) for k in find_kernels(model)}


def trained_layers(model: keras.Layer) -> list[str]:
    """Name the layers whose trainable weights are known to have been trained or loaded."""
    slots = initializer_slots(model)
    names = [
        slot[0].name
        for weight in model.trainable_weights
        if (slot := slots.get(id(weight)))
        and is_fresh(weight, keras.initializers.get(getattr(*slot))) is False
    ]
    return list(dict.fromkeys(names))
