"""Train the GID paper's network on MNIST to 97%, export it, and check the served answers.

python examples/mnist_inception.py mnist.npz served
"""

import argparse
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_fbr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="an .npz with x_train (uint8) and y_train")
parser.add_argument("out", type=Path, help="a new folder for the SavedModel")
parser.add_argument("--epochs", type=int, default=10, help="the most epochs to train")
arguments = parser.parse_args()
if arguments.out.exists():
    parser.error(f"{arguments.out} exists already")

with np.load(arguments.data) as data:
    images, labels = data["x_train"][..., None] / np.float32(255), data["y_train"]
held_out = len(images) // 12
validation = images[-held_out:], labels[-held_out:]

keras.utils.set_random_seed(0)
model = keras_fbr.models.inception(images.shape[1:], gid=True)
model.compile(
    keras.optimizers.Adam(1e-3),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy"],
)


def stop_at_97(epoch: int, logs: dict[str, float]) -> None:
    model.stop_training = logs["val_accuracy"] >= 0.97


start = time.perf_counter()
history = model.fit(
    images[:-held_out],
    labels[:-held_out],
    batch_size=50,
    epochs=arguments.epochs,
    validation_data=validation,
    callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=stop_at_97)],
    verbose=2,
).history
steps, seconds = int(model.optimizer.iterations), time.perf_counter() - start
print(f"{history['val_accuracy'][-1]:.2%} on {held_out} images: {steps} steps, {seconds:.0f} s")

model.export(arguments.out, verbose=False)
served = tf.saved_model.load(arguments.out)
logits = model.predict(validation[0], verbose=0)
served_logits = np.concatenate([served.serve(part) for part in np.array_split(validation[0], 10)])
np.testing.assert_allclose(served_logits, logits, rtol=0, atol=1e-4 * np.abs(logits).max())
print(f"The served model agrees on {np.mean(served_logits.argmax(1) == logits.argmax(1)):.2%}")
