"""Train on a TensorFlow Datasets set, under a prior, and draw the kernels.

python examples/tfds_quick_start.py kernels.png --data mnist
"""

import argparse

import keras
import tensorflow as tf
import tensorflow_datasets as tfds

import keras_fbr

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture")
parser.add_argument("--data", default="mnist", help="a set whose images have one size")
parser.add_argument("--epochs", type=int, default=5)
options = parser.parse_args()

splits = ["train[:5%]", "train[-5%:]"]
parts, info = tfds.load(options.data, split=splits, as_supervised=True, with_info=True)
train, validation = (part.map(lambda x, y: (tf.cast(x, "float32") / 255, y)) for part in parts)

shape, classes = info.features["image"].shape, info.features["label"].num_classes
model = keras_fbr.models.baseline_cnn(shape, classes, width=0.5)
model = keras_fbr.with_prior(model, train.batch(32))
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"])
model.fit(
    train.shuffle(10_000).batch(32),
    validation_data=validation.batch(256),
    epochs=options.epochs,
    callbacks=[keras_fbr.PenaltyLogger()],
    shuffle=False,
    verbose=2,
)
keras_fbr.plots.plot_kernels(model, ["conv1", "conv3"]).savefig(options.picture)
