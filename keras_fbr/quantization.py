"""`export_int8`: a LiteRT file in 8-bit integers, except for its Poisson solves."""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_fbr import backend
from keras_fbr.export import for_export
from keras_fbr.internals import all_layers
from keras_fbr.layers import Reconstruct
from keras_fbr.poisson.forms import SOLVE_SCOPE
from keras_fbr.sampling import read_sample


def export_int8(model: keras.Model, filepath: str | os.PathLike, images: Any) -> None:
    """Write a LiteRT file whose weights and activations are int8, and whose solves stay in float.

    Keras's own export with a `representative_dataset` would round each step of a solve to 8 bits,
    which spoils it. The file takes and returns what the model does. This needs the TensorFlow
    backend.

    Args:
        model: A built model with known input sizes. It is not changed.
        filepath: Where to write, ending in `.tflite`.
        images: Typical input, as for `with_prior`. Up to 256 images set the activations' ranges.

    Example:

    >>> model = keras.Sequential([keras.Input((16, 16, 2)), keras_fbr.GID()])
    >>> keras_fbr.export_int8(model, "model.tflite", np.random.rand(8, 16, 16, 2))
    """
    if not backend.TENSORFLOW:
        raise ValueError(
            f"`export_int8` needs the TensorFlow backend. Received: {keras.backend.backend()}"
        )
    if Path(filepath).suffix != ".tflite":
        raise ValueError(f"`filepath` must end in '.tflite'. Received: filepath={filepath!r}")
    import tensorflow as tf

    plain = for_export(model)
    if any(None in x.shape[1:] for x in plain.inputs):
        raise ValueError(
            "`model` must have known input sizes; `for_export(model, input_shape)` fixes them. "
            f"Received: input shape {plain.input_shape}"
        )
    if loops := [layer.name for layer in all_layers(plain) if isinstance(layer, Reconstruct)]:
        raise ValueError(f"LiteRT cannot run `Reconstruct`; export a SavedModel. Received: {loops}")
    batches = read_sample(plain, images).batches
    with tempfile.TemporaryDirectory() as folder:
        plain.export(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (_by_name(plain, batch) for batch in batches)
        # The debugger is TensorFlow's only public way to leave chosen steps in float.
        debugger = tf.lite.experimental.QuantizationDebugger(converter=converter)
    # The file keeps its tensors' names between zero bytes.
    names = re.findall(rb"(?<=\0)[ -~]+(?=\0)", debugger.calibrated_model)
    solves = [name for name in map(bytes.decode, names) if SOLVE_SCOPE in name]
    debugger.options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=solves)
    Path(filepath).write_bytes(debugger.get_nondebug_quantized_model())


def _by_name(model: keras.Model, batch: Any) -> dict[str, np.ndarray]:
    """Name and shape each input, since the converter has its own order and converts nothing."""
    if isinstance(batch, dict):
        own = model.input if isinstance(model.input, dict) else {x.name: x for x in model.inputs}
        pairs = [(x, batch[key]) for key, x in own.items()]
    else:
        pairs = list(zip(model.inputs, keras.tree.flatten(batch), strict=True))
    return {x.name: array.astype(x.dtype).reshape(-1, *x.shape[1:]) for x, array in pairs}
