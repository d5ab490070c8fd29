"""Train a small network with and without FBR, print both reports and draw the manual's pictures.

python examples/fbr_pictures.py docs/images
"""

import argparse
from pathlib import Path

import keras

import keras_fbr
from keras_fbr import plots
from keras_fbr.experiments import fashion_sample

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("out", type=Path, help="the folder for the pictures")
parser.add_argument("--epochs", type=int, default=15)
options = parser.parse_args()

(images, labels), (held_out, _), _ = fashion_sample()

options.out.mkdir(parents=True, exist_ok=True)
plots.plot_bank("gabor+lm", 7).savefig(options.out / "fbr_bank.png")
plots.plot_bank("gaussian", 7).savefig(options.out / "fbr_gaussian_bank.png")
shown, strong = ["conv1", "conv3"], keras_fbr.FBR(0.1, bank="gaussian", match="scaled")
for name, regularizer in {"without": None, "with": strong}.items():
    keras.utils.set_random_seed(0)
    model = keras_fbr.models.baseline_cnn((28, 28, 1), 10, regularizer, width=0.5)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images, labels, epochs=options.epochs, verbose=0)
    print(f"{name} FBR\n{keras_fbr.report(model, held_out[:64])}\n")
    plots.plot_kernels(model, shown).savefig(options.out / f"fbr_kernels_{name}.png")
plots.plot_feature_maps(model, held_out[0], shown).savefig(options.out / "fbr_feature_maps.png")
