"""`keras-fbr inspect`: the report and the pictures of a saved model."""

import zipfile
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from keras_fbr import plots
from keras_fbr.analysis import report
from keras_fbr.analysis.matching import measuring_fbr
from keras_fbr.classifier.network import RANGE_LAYER
from keras_fbr.data.files import list_files
from keras_fbr.data.loading import read_all
from keras_fbr.data.opening import holds_files, open_source
from keras_fbr.data.pixels import to_unit_range
from keras_fbr.data.survey import choose_rule
from keras_fbr.kernels import spatial_kernels

INSPECTED_IMAGES = 32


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


def images_for_model(data: str, model: keras.Model, pixel_max: int | None) -> np.ndarray:
    """Return a few images, spread over `data`, at a model's input size and scale."""
    input_shape = getattr(model, "input_shape", None) or (None, None, None, None)
    if len(input_shape) != 4:
        raise ValueError(
            "`--images` needs a model that takes (batch, height, width, channels). "
            f"'{model.name}' takes {input_shape}."
        )
    if holds_files(path := Path(data).expanduser()):
        found = [file.image for file in list_files(path) if file.is_image]
        images, channels = found[:: 1 + len(found) // (INSPECTED_IMAGES + 1)], 3
    else:
        source = open_source(data)
        spread = np.linspace(0, len(source.labels["train"]) - 1, INSPECTED_IMAGES).astype(int)
        images, channels = list(source.read("train", np.unique(spread))), source.channels
    rule = choose_rule(images, None, input_shape[3], channels, eight_bit=False)
    height, width = input_shape[1] or rule.shape[0], input_shape[2] or rule.shape[1]
    rule = replace(rule, shape=(height, width, rule.shape[2]))
    low, high = 0.0, float(pixel_max or 1)
    if pixel_max is None and RANGE_LAYER in [layer.name for layer in model.layers]:
        scaling = model.get_layer(RANGE_LAYER)  # A model of `train` knows its own range.
        low, high = -scaling.offset / scaling.scale, (1 - scaling.offset) / scaling.scale
        rule = rule if rule.dtype == "uint8" else replace(rule, range=(low, high))
    pixels = [x for x in read_all(images, rule) if not isinstance(x, Exception)]
    if not pixels:
        raise ValueError(f"`--images` must hold an image that can be read. Found none in '{data}'.")
    return low + (high - low) * to_unit_range(np.stack(pixels))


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
