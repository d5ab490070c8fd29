"""`keras-fbr inspect`: the report and the pictures of a saved model."""

import zipfile
from pathlib import Path

import keras
import numpy as np

from keras_fbr import plots
from keras_fbr.analysis import report
from keras_fbr.analysis.matching import measuring_fbr
from keras_fbr.kernels import spatial_kernels


def inspect_model(model: keras.Model, images: np.ndarray | None, out: Path) -> None:
    """Print a model's report and write its pictures.

    Args:
        model: A built model.
        images: A batch of inputs, scaled as the model takes them, or `None`.
        out: The folder for `kernels.png`, `bank.png` (the first layer's) and, given images,
            `feature_maps.png`.
    """
    table = report(model, images)
    first = spatial_kernels(model)[0]
    figures = {
        "kernels.png": plots.plot_kernels(model),
        "bank.png": plots.plot_bank(measuring_fbr(first).bank, first.size),
    }
    if images is not None:
        figures["feature_maps.png"] = plots.plot_feature_maps(model, images[0])
    out.mkdir(parents=True, exist_ok=True)
    print(table)
    for name, figure in figures.items():
        figure.savefig(out / name, dpi=120)
        print(f"Wrote {out / name}")


def load_model(path: Path) -> keras.Model:
    """Load a `.keras` file in safe mode, or say in one line why that cannot be done."""
    with open(path, "rb") as file:
        if path.suffix != ".keras" or not zipfile.is_zipfile(file):
            raise ValueError(f"'{path}' is not a model saved by `model.save('NAME.keras')`.")
    try:
        return keras.saving.load_model(path.resolve(), compile=False)
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        # Keras puts the cause last, after whole configs.
        cause = str(error).rpartition("Exception encountered: ")[2].partition(". ")[0]
        raise ValueError(
            f"Keras cannot load '{path}': {' '.join(cause.split())[:200]}. For a model with code "
            "of your own, load it in Python and call `keras_fbr.report(model)`."
        ) from error
