"""`keras-fbr demo`: a short comparison, then the best model exported and served."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from keras_fbr.experiments.comparison import Comparison, compare
from keras_fbr.experiments.output import OutputFolder
from keras_fbr.experiments.progress import console
from keras_fbr.experiments.sample import SAMPLE
from keras_fbr.plots import plot_kernels

ARMS = {
    "none": "no regularizer",
    "l2": "L2 weight penalty",
    "fbr": "filter bank regularization, as its paper has it",
    "l2+init": "L2, with kernels that start from the bank",
    "recommended": "scaled FBR and L2, with kernels that start from the bank",
    "gid": "L2, and a Green's function layer",
}


def demo(data: str | None, out: Path, *, epochs: int, seeds: int) -> None:
    console.print(
        f"Training a small CNN on {data or 'a sample of Fashion-MNIST (Zalando Research)'}, "
        f"in {len(ARMS)} ways:"
    )
    for name, meaning in ARMS.items():
        console.print(f"  {name:12} {meaning}")
    comparison = compare(
        data or SAMPLE,
        arms=list(ARMS),
        epochs=epochs,
        seeds=seeds,
        trials=1,
        images_per_class=100,
        out=out,
    )
    folder = OutputFolder(comparison.out)
    picture = folder.file("demo.png", lambda path: _picture(comparison).savefig(path))
    console.print(f"Drew the curves and the learned kernels in {picture}")
    _serve(comparison, folder)
    console.print("That was a quick look. `keras-fbr compare DATA` tunes each arm on your images.")


def _picture(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=(8, 3))
    curves, kernels = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    comparison.plot_curves(curves)
    kernels.suptitle("First-layer kernels (top) and their nearest bank filters (bottom)")
    for axes, name in zip(kernels.subplots(1, len(ARMS)), ARMS, strict=True):
        (tiles,) = plot_kernels(comparison.model(name), "conv1", count=5).axes[0].images
        axes.imshow(tiles.get_array(), cmap=tiles.cmap, norm=tiles.norm, interpolation="nearest")
        axes.set(title=name, xticks=[], yticks=[], facecolor="0.6")
    return figure


def _serve(comparison: Comparison, folder: OutputFolder) -> None:
    model = comparison.model()
    path = folder.file("served", lambda path: model.export(str(path), verbose=False))
    served = tf.saved_model.load(str(path))
    images, labels = comparison.data.test.batch(slice(200))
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
