"""Pictures of banks, kernels and feature maps. Each function returns a matplotlib `Figure`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_fbr.analysis.feature_maps import check_images, feature_maps
from keras_fbr.analysis.matching import match
from keras_fbr.arguments import check_integer
from keras_fbr.attach.selection import Layers, choose
from keras_fbr.banks.lookup import PAPERS_BANK, Bank, BankLike
from keras_fbr.banks.sampling import Size
from keras_fbr.kernels import Kernel, spatial_kernels
from keras_fbr.regularizers import FBR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["plot_bank", "plot_feature_maps", "plot_kernels"]

FIRST_LAYERS = 6
WIDTH_INCHES = 8


def plot_bank(bank: BankLike = PAPERS_BANK, size: Size | None = None) -> "Figure":
    """Draw the filters of a bank, each at full contrast: red is positive and blue negative.

    Args:
        bank: Family names joined by `+`, or an array `(count, *size)`.
        size: The kernel size at which to build a named bank, 7 by default.

    Example:

    >>> figure = keras_fbr.plots.plot_bank("gabor+lm", 5)
    """
    bank = Bank(bank)
    if size is None:
        size = 7 if isinstance(bank.source, str) else bank.source.shape[1:]
    filters = bank.filters(size)
    title = f"{len(filters)} filters of {'×'.join(map(str, filters.shape[1:]))}"
    columns = min(len(filters), max(20, math.isqrt(len(filters))))
    return _figure([(title, _mosaic(filters, columns))])


def plot_kernels(
    model: keras.Model, layers: Layers = None, count: int = 16, regularizer: FBR | None = None
) -> "Figure":
    """Draw each layer's largest slices, with the nearest bank filter under each.

    Every tile is at full contrast: red is positive and blue negative.

    Args:
        model: A built model, with or without FBR.
        layers: The layers to draw, given as to `regularize`. By default the first six
            convolutions that are larger than 1×1.
        count: Number of slices for each layer.
        regularizer: The FBR whose bank and match to use. By default a kernel's own, or else the
            one that `regularize` would give it.

    Example:

    >>> figure = keras_fbr.plots.plot_kernels(keras_fbr.models.mnist_cnn())
    """
    check_integer("count", count, minimum=1)
    panels = []
    for kernel in _chosen(model, layers):
        found = match(kernel, regularizer)
        energies = np.square(found.slices).reshape(len(found.slices), -1).sum(axis=1)
        largest = np.argsort(-energies, kind="stable")[:count]
        tiles = np.concatenate([found.slices[largest], found.nearest[largest]])
        title = f"{kernel.name}: learned slices (top) and their nearest filters (bottom)"
        panels.append((title, _mosaic(tiles, len(largest))))
    return _figure(panels)


def plot_feature_maps(
    model: keras.Model, image: Any, layers: Layers = None, count: int = 16
) -> "Figure":
    """Draw each layer's first feature maps for one image, each at full contrast.

    A map is taken after the normalization and activation layers that follow its convolution.

    Args:
        model: A built model.
        image: One input without a batch axis, scaled as the model takes it.
        layers: The layers to draw, given as to `regularize`. By default the first six
            convolutions that are larger than 1×1.
        count: Number of channels for each layer.

    Example:

    >>> model = keras_fbr.models.mnist_cnn()
    >>> figure = keras_fbr.plots.plot_feature_maps(model, np.ones((28, 28, 1)))
    """
    check_integer("count", count, minimum=1)
    image = keras.ops.convert_to_numpy(image)
    if image.ndim == len(getattr(model, "input_shape", ())):
        raise ValueError(f"`image` must have no batch axis. Received: shape {image.shape}")
    batch = check_images(model, image[None])
    panels: dict[str, np.ndarray] = {}
    for kernel, maps in feature_maps(model, _chosen(model, layers), batch):
        tiles = maps[0, :count]
        if tiles.ndim == 4:
            tiles = tiles[:, tiles.shape[1] // 2]
        panels.setdefault(kernel.layer_name, _mosaic(tiles, min(len(tiles), 16)))
    return _figure(list(panels.items()))


def _chosen(model: keras.Model, layers: Layers) -> list[Kernel]:
    kernels = spatial_kernels(model)
    chosen = kernels[:FIRST_LAYERS] if layers is None else list(choose(model, kernels, layers))
    if not chosen:
        raise ValueError(f"`layers` chose no convolution larger than 1×1 in '{model.name}'.")
    return chosen


def _mosaic(tiles: np.ndarray, columns: int) -> np.ndarray:
    """Lay tiles out in rows with NaN between them. The planes of a 3-D tile are stacked."""
    tiles = tiles.reshape(len(tiles), -1, tiles.shape[-1]).astype("float32")
    peaks = np.abs(tiles).max(axis=(1, 2), keepdims=True)
    gap = 1 + tiles.shape[-1] // 32
    padding = [(0, -len(tiles) % columns), (0, gap), (0, gap)]
    tiles = np.pad(tiles / np.where(peaks > 0, peaks, 1), padding, constant_values=np.nan)
    rows = tiles.reshape(-1, columns, *tiles.shape[1:]).transpose(0, 2, 1, 3)
    return rows.reshape(-1, columns * tiles.shape[-1])[:-gap, :-gap]


def _figure(panels: Sequence[tuple[str, np.ndarray]]) -> "Figure":
    from matplotlib.figure import Figure

    heights = [np.clip(WIDTH_INCHES * len(image) / image.shape[1], 0.3, 8) for _, image in panels]
    figure = Figure((WIDTH_INCHES, sum(heights) + 0.3 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (title, image) in zip(grid[:, 0], panels, strict=True):
        axes.imshow(image, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest", aspect="equal")
        axes.set_title(title, loc="left", fontsize=9, parse_math=False)
        axes.set(xticks=[], yticks=[], facecolor="0.6")
        axes.spines[:].set_color("0.6")
    return figure
