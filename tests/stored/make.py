"""Save models that hold every public class, with their outputs and penalties, in a new folder.

    python -m tests.stored.make tests/stored/VERSION [MODEL ...]

Add a folder when the saved form changes, from the oldest Keras that we support. Never change one.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
from keras import layers

import keras_fbr
from keras_fbr import FBR, GI, GID, GIS, LI, BankInitializer, Combined, Orthogonality
from keras_fbr.classifier import network

RANDOM = np.random.default_rng(0)


def convolution(size: int, regularizer: object, bank: object = "gabor+lm") -> keras.Layer:
    start = BankInitializer(bank, seed=1)
    return layers.Conv2D(
        2, size, 1, "same", kernel_initializer=start, kernel_regularizer=regularizer
    )


def regularizers() -> keras.Model:
    own_bank = RANDOM.normal(size=(5, 3, 3))
    stack = [
        convolution(7, FBR(0.1, 0.01)),
        convolution(5, FBR(0.1, bank="gaussian", match="scaled"), "gaussian"),
        convolution(4, FBR(0.1, bank="lm+dct", amplitude=0.5), "dct"),
        convolution(3, FBR(0.1, bank=own_bank), own_bank),
        convolution(3, Combined(Orthogonality(0.1), Orthogonality(0.1, "so"), "l1")),
        layers.Dense(3, kernel_regularizer=Orthogonality(0.1, "dso")),
    ]
    return keras.Sequential([keras.Input((9, 8, 2)), *stack])


def regularized() -> keras.Model:
    stack = [
        layers.Conv2D(2, 3, kernel_regularizer="l2"),
        layers.BatchNormalization(),
        layers.Conv2DTranspose(3, 9, name="transposed"),
        layers.SeparableConv2D(2, (1, 3)),
    ]
    model = keras.Sequential([keras.Input((6, 7, 1)), *stack])
    keras_fbr.regularize(model, initialize=True)
    keras_fbr.regularize(model, Combined(FBR(0.1, 0.1), Orthogonality(0.1)), "transposed")
    return model


def maps() -> keras.Model:
    stack = [
        GID(6, mix_regularizer=Orthogonality(0.1)),
        GIS(mix="scale", boundary="neumann", method="fft"),
        LI(4, boundary="dirichlet", method="matrix"),
        GI(mix=None, channels=2, padding=0),
        keras_fbr.GreenFunctionConv(padding=2),
    ]
    return keras.Sequential([keras.Input((7, 6, 2)), *stack])


def volumes() -> keras.Model:
    first = layers.Conv3D(3, 2, kernel_regularizer=FBR(0.1, bank="dct"))
    stack = [first, GID(), GI(data_format="channels_first")]
    return keras.Sequential([keras.Input((4, 5, 6, 1)), *stack])


def prior() -> keras.Model:
    stack = [
        layers.Conv2D(3, 5, padding="same", kernel_regularizer=FBR(0.1)),
        layers.BatchNormalization(),
        layers.SeparableConv2D(2, 3, depthwise_constraint="max_norm"),
        layers.Conv2D(2, 1),
        layers.Reshape((2, 3, 5, 2)),
        layers.ConvLSTM2D(2, 2),
    ]
    model = keras.Sequential([keras.Input((8, 7, 2)), *stack])
    return keras_fbr.with_prior(model, RANDOM.random((4, 8, 7, 2)))


def rectangles() -> keras.Model:
    stack = [
        LI(2, boundary=("periodic", "dirichlet"), spacing=(0.5, 2.0), screening=0.1),
        GID(4, boundary=("neumann", "periodic"), learn_screening=True),
        keras_fbr.GreenFunctionConv(screening=0.5, spacing=2, method="fft", learn_screening=True),
    ]
    return keras.Sequential([keras.Input((7, 6, 2)), *stack])


def reconstruction() -> keras.Model:
    images = keras.Input((7, 6, 2))
    weights = layers.Conv2D(2, 3, padding="same", activation="sigmoid")(images)
    values, confidence = layers.Dense(1)(images), layers.Dense(1, "softplus")(images)
    layer = keras_fbr.Reconstruct(spacing=(0.5, 2.0), tolerance=1e-5, max_iterations=500)
    first = layer(images, values=values, confidence=confidence, weights=weights)
    return keras.Model(images, keras_fbr.Reconstruct(tolerance=1e-5)([weights, first]))


def classifier(folder: Path) -> None:
    """The files of `train` that `predict` reads, from a network of one layer."""
    images = RANDOM.integers(1000, 1400, (20, 8, 8), "uint16")
    with tempfile.TemporaryDirectory() as out, mock.patch.object(network, "STAGES", ()):
        keras_fbr.train({"x": images, "y": np.arange(20) % 2}, epochs=1, out=out)
        folder.mkdir()
        for path in Path(out).glob("model.*"):
            shutil.copy(path, folder)
    _, names, sureness = zip(*keras_fbr.predict(folder, images), strict=True)
    np.savez(folder / "answers.npz", images=images, names=names, sureness=sureness)


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir()
    if not names or "classifier" in names:
        classifier(folder / "classifier")
    for make in (regularizers, regularized, maps, volumes, prior, rectangles, reconstruction):
        if names and make.__name__ not in names:
            continue
        keras.utils.set_random_seed(0)
        model = make()
        x = RANDOM.standard_normal((2, *model.input_shape[1:]), "float32")
        model.compile("adam", "mse")
        model.train_on_batch(x, np.zeros((2, *model.output_shape[1:])))
        model.save(folder / f"{make.__name__}.keras")
        np.savez(folder / f"{make.__name__}.npz", x=x, y=model(x), penalties=model.losses)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
