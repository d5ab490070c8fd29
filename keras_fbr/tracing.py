"""Making steps that are already traced see changed regularizers."""

import gc

import keras

from keras_fbr import backend
from keras_fbr.kernels import walk


def retrace(model: keras.Layer) -> None:
    """Renew the steps of every model that shares a layer with this one, keeping all their state.

    A backbone does not know the models that hold it, so those are found among the live objects.
    """
    backend.forget_traces()
    layers = {id(path[-1]) for path in walk(model)}
    for other in [item for item in gc.get_objects() if issubclass(type(item), keras.Model)]:
        traced = [step for step in ("train", "test") if vars(other).get(f"{step}_function")]
        if traced and any(id(path[-1]) in layers for path in walk(other)):
            for step in traced:
                getattr(other, f"make_{step}_function")(force=True)
