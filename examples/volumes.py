"""A 3-D network with GID: name the garment that slides past a slit, in a clip of 12 frames.

python examples/volumes.py volumes.png
"""

import argparse

import keras
import numpy as np
from keras import layers
from matplotlib.figure import Figure

from keras_fbr import FBR, GID
from keras_fbr.experiments import fashion_sample

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture")
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()


def clips(images):
    """No frame shows more than 6 of the 28 columns."""
    return np.stack([images[:, :, left : left + 6] for left in range(0, 24, 2)], axis=1)


train, validation, _ = ((clips(images), labels) for images, labels in fashion_sample())
keras.utils.set_random_seed(0)
inputs = keras.Input((12, 28, 6, 1))
penalty = FBR(1e-3, bank="dct")
x = layers.Conv3D(12, 3, padding="same", activation="relu", kernel_regularizer=penalty)(inputs)
fields = GID()(x)  # Four fields, in blocks of x, y and time components.
x = layers.Conv3D(16, 3, activation="relu")(layers.MaxPooling3D()(fields))
model = keras.Model(inputs, layers.Dense(10)(layers.Flatten()(x)))
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(3e-3), loss, metrics=["accuracy"])
model.fit(*train, epochs=options.epochs, verbose=0)
print(f"Validation accuracy: {model.evaluate(*validation, verbose=0)[1]:.1%}")

clip = validation[0][:1]
field = keras.Model(inputs, fields).predict_on_batch(clip)[0, ..., ::4]
panels = {"the frames": clip[0, ..., 0]}
panels |= {f"GID's first field, along {a}": field[..., i] for i, a in enumerate(["x", "y", "time"])}
figure = Figure(figsize=(8, 3.2), layout="constrained")
for axes, (title, frames) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
    apart = np.pad(frames, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
    axes.imshow(np.hstack(apart), cmap="gray")
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
figure.savefig(options.picture, dpi=90)
