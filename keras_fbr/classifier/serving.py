"""The SavedModel of a classifier: images of any size in, answers out, with TensorFlow alone."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import keras

from keras_fbr.backend import TENSORFLOW, Tensor
from keras_fbr.classifier.prediction import Classifier
from keras_fbr.data.pixels import LUMA, PixelRule
from keras_fbr.progress import console
from keras_fbr.runs.store import Store

SAVED_MODEL = "saved_model"


def export_saved_model(store: Store) -> None:
    if store.has(SAVED_MODEL):
        return
    if TENSORFLOW:
        store.write(SAVED_MODEL, lambda path: _export(Classifier.load(store.path), path))
    elif importlib.util.find_spec("tensorflow"):
        # Keras keeps its backend for the life of a process.
        settings = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-m", __name__, str(store.path.resolve())]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2]
            console.print(f"TensorFlow could not write the {SAVED_MODEL}: {cause}")
    else:
        console.print(f"For a {SAVED_MODEL} too, install TensorFlow and run this command again.")


def _export(classifier: Classifier, path: Path) -> None:
    import tensorflow as tf

    rule = classifier.rule
    names = [name.encode(errors="surrogateescape") for name in classifier.class_names]

    channels = None if rule.shape[2] in (1, 3) else rule.shape[2]
    weights = [(weight, weight.numpy()) for weight in classifier.model.weights]

    @tf.function(input_signature=[tf.TensorSpec((None, None, None, channels), rule.dtype)])
    def serve(images: Tensor) -> dict[str, Tensor]:
        # Constants let `serve` outlive the loaded object, which would free any variables.
        with keras.StatelessScope(weights):
            probabilities = classifier.model(_read(images, rule))
        answers = tf.gather(names, tf.argmax(probabilities, axis=1))
        return {"class": answers, "probabilities": probabilities}

    module = tf.Module()
    module.serve = serve
    tf.saved_model.save(module, str(path), signatures=serve)


def _read(images: Tensor, rule: PixelRule) -> Tensor:
    """`PixelRule.read` in a graph, rounding where Pillow does, so that the answers are the same."""
    import tensorflow as tf

    def rounded(x: Tensor) -> Tensor:
        return tf.floor(x + 0.5) if rule.dtype == "uint8" else x

    height, width, channels = rule.shape
    low, high = rule.input_range
    x = tf.cast(images, "float32")
    x = tf.clip_by_value(tf.where(tf.math.is_nan(x), float(low), x), low, high)
    given = tf.shape(x)[3]
    is_valid = (given == channels) | (given == 1) | (given == 3)
    tf.debugging.Assert(is_valid, ["`images` must have 1 or 3 channels. Received:", given])
    if channels == 1:
        x = tf.cond(given == 3, lambda: rounded(tf.reduce_sum(x * LUMA, 3, True)), lambda: x)
    for size in ((tf.shape(x)[1], width), (height, width)):
        x = rounded(tf.image.resize(x, size, antialias=True))
    return tf.ensure_shape(tf.broadcast_to(x, (tf.shape(x)[0], *rule.shape)), (None, *rule.shape))


if __name__ == "__main__":
    export_saved_model(Store(Path(sys.argv[1])))
