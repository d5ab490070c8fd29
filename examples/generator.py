"""An autoencoder whose decoder draws gradients and integrates them, beside one that draws pixels.

python examples/generator.py generator.png
"""

import argparse

import keras
import numpy as np
from keras import layers
from matplotlib.figure import Figure

from keras_fbr import GIS, poisson
from keras_fbr.experiments import fashion_sample

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture")
parser.add_argument("--epochs", type=int, default=40)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--rates", type=float, nargs="+", default=[1e-3, 3e-3, 1e-2, 3e-2])
options = parser.parse_args()

train, validation, test = (images for images, _ in fashion_sample())
# Each draws with 16 channels. GIS mixes them into an image and a field, and adds the integral.
HEADS = {
    "pixels": lambda: layers.Conv2D(1, 1, use_bias=False),
    "GIS": lambda: GIS(1, boundary="neumann"),
}


def trained(head, rate, seed):
    keras.utils.set_random_seed(seed)
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(16, 4, 2, "same", activation="relu"),
            layers.Conv2D(16, 4, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(32),
            layers.Dense(7 * 7 * 16, activation="relu"),
            layers.Reshape((7, 7, 16)),
            layers.Conv2DTranspose(16, 4, 2, "same", activation="relu"),
            layers.Conv2DTranspose(16, 4, 2, "same", activation="relu"),
            head(),
        ]
    )
    schedule = keras.optimizers.schedules.CosineDecay(rate, options.epochs * len(train) // 50)
    model.compile(keras.optimizers.Adam(schedule), "mse")
    model.fit(train, train, batch_size=50, epochs=options.epochs, verbose=0)
    return model


def errors(model, images):
    """Return the peak signal-to-noise ratios of the pixels and of their gradients, in dB."""
    error = model.predict_on_batch(images) - images
    slope = keras.ops.convert_to_numpy(poisson.gradient(error, boundary="neumann"))
    return [-10 * np.log10(np.mean(values**2)) for values in (error, slope)]


rows = {"test images": test[:12]}
for name, head in HEADS.items():
    trials = {rate: trained(head, rate, seed=0) for rate in options.rates}
    rate = max(trials, key=lambda rate: errors(trials[rate], validation)[0])
    models = [trials[rate], *(trained(head, rate, seed) for seed in range(1, options.seeds))]
    pixels, slopes = np.transpose([errors(model, test) for model in models])
    print(
        f"{name}, rate {rate:g}: PSNR {pixels.mean():.2f} dB ({pixels.min():.2f} to "
        f"{pixels.max():.2f}), and of the gradient {slopes.mean():.2f} dB"
    )
    rows[f"decoder with {name}"] = models[0].predict_on_batch(test[:12])

figure = Figure(figsize=(9, 3.2), layout="constrained")
for axes, (title, images) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
    axes.imshow(np.hstack(images[..., 0]), cmap="gray", vmin=0, vmax=1)
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
figure.savefig(options.picture, dpi=90)
