"""`keras-fbr demo`: a short comparison, then the best model exported and served."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from matplotlib.figure import Figure

from keras_fbr.experiments.comparison import Comparison, compare
from keras_fbr.experiments.sample import EUROSAT
from keras_fbr.kernels import spatial_kernels
from keras_fbr.models.checks import image_input
from keras_fbr.progress import console
from keras_fbr.runs.recipe import Recipe, shift, shift_and_flip
from keras_fbr.runs.store import Store

ARMS = {
    "none": "no regularizer",
    "l2": "an L2 weight penalty, with its strength tuned",
    "prior": "keras_fbr.with_prior(model, images), as it comes",
}
CREDIT = "a sample of EuroSAT (Helber and others, MIT licence)"
SUITE_GAIN = (
    "Gains differ from task to task. Over the ten in docs/results.md, the mean is 4 points."
)


def demo_cnn(input_shape: tuple[int, int, int], classes: int) -> keras.Model:
    """Three convolutions and an average, small enough to train many times in a few minutes."""
    x = images = image_input(input_shape, classes, smallest=8)
    for filters, size, strides, padding in [
        (24, 5, 2, "valid"),
        (32, 3, 1, "same"),
        (64, 3, 1, "same"),
    ]:
        x = layers.Conv2D(filters, size, strides, padding, use_bias=False)(x)
        x = layers.MaxPooling2D(padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(images, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


def demo(data: str | None, out: Path, *, epochs: int, seeds: int) -> None:
    console.print(f"Training a small CNN on {data or CREDIT}, in {len(ARMS)} ways:")
    for name, meaning in ARMS.items():
        console.print(f"  {name:6} {meaning}")
    comparison = compare(
        data or EUROSAT,
        demo_cnn,
        arms=list(ARMS),
        epochs=epochs,
        seeds=seeds,
        trials=3,
        recipe=Recipe(augment=shift if data else shift_and_flip),
        images_per_class=100,
        out=out,
    )
    folder = Store(comparison.out)
    picture = folder.file("demo.png", lambda path: _picture(comparison).savefig(path))
    console.print(f"Drew the curves and the learned kernels in {picture}")
    _serve(comparison, folder)
    if data is None:
        console.print(SUITE_GAIN)
    console.print("`keras-fbr compare DATA` makes this comparison on your images.")


def _picture(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=(6, 3.4))
    curves, kernels = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    comparison.plot_curves(curves)
    kernels.suptitle("The first layer's kernels, in the colours that they respond to")
    for axes, (name, arm) in zip(
        kernels.subplots(1, len(ARMS)), comparison.arms.items(), strict=True
    ):
        axes.imshow(_tiles(spatial_kernels(comparison.model(name))[0].values()))
        axes.set(title=f"{name}: {arm.test_accuracy:.1%} on the test images")
        axes.set_axis_off()
    return figure


def _tiles(kernel: np.ndarray) -> np.ndarray:
    """Lay a kernel's filters out in three rows, each at full contrast."""
    filters = 0.5 + kernel / (2 * np.abs(kernel).max(axis=(0, 1, 2)))
    filters = np.pad(filters, [(0, 1), (0, 1), (0, 0), (0, 0)], constant_values=1)
    rows = [np.hstack(list(row)) for row in np.split(np.moveaxis(filters, -1, 0), 3)]
    picture = np.vstack(rows)
    return np.broadcast_to(picture, (*picture.shape[:2], 3))


def _serve(comparison: Comparison, folder: Store) -> None:
    model = comparison.model()
    path = folder.file("served", lambda path: model.export(str(path), verbose=False))
    served = tf.saved_model.load(str(path))
    test = comparison.data.test
    images, labels = test.batch(np.random.default_rng(0).permutation(len(test))[:200])
    logits = served.serve(images).numpy()
    gap = np.abs(logits - model.predict_on_batch(images)).max()
    answers, names = logits.argmax(axis=1), comparison.data.class_names
    console.print(
        f"Exported {comparison.best.name} to {path} and loaded it again. It gets "
        f"{(answers == labels).sum()} of {len(labels)} test images right, and its logits differ "
        f"from Keras's by at most {gap:.1g}."
    )
    for number, (answer, label) in enumerate(zip(answers[:5], labels, strict=False), start=1):
        outcome = "right" if answer == label else f"wrong, it is {names[label]}"
        console.print(f"  image {number}: {names[answer]} ({outcome})")
