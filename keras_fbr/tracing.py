"""Making steps that are already traced see changed regularizers."""

import keras

from keras_fbr import backend
from keras_fbr.kernels import walk


def retrace(model: keras.Layer) -> None:
    """Renew the steps of a model and of those within it. Unlike `compile`, this keeps all state."""
    backend.forget_traces()
    for *_, layer in walk(model):
        if getattr(layer, "train_function", None) is not None:
            layer.make_train_function(force=True)
        if getattr(layer, "test_function", None) is not None:
            layer.make_test_function(force=True)
