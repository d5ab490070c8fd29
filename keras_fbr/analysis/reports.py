import collections
import dataclasses
from typing import Any

import keras
import numpy as np

from keras_fbr.analysis.feature_maps import check_images, feature_maps
from keras_fbr.analysis.matching import match
from keras_fbr.banks.lookup import unit_norm
from keras_fbr.kernels import Kernel, spatial_kernels
from keras_fbr.regularizers import FBR
from keras_fbr.regularizers.orthogonality import weight_matrix

IMAGES_PER_BATCH = 8
COSINES_PER_BLOCK = 2**22


@dataclasses.dataclass
class KernelReport:
    """The measurements of one kernel.

    Attributes:
        shape: The kernel's shape.
        has_fbr: Whether an FBR acts on it in training.
        distance: Its distance to the nearest filters, as a share of its own norm.
        filters_used: How many of the bank's filters are the nearest to some slice.
        bank_size: How many filters the bank has.
        redundancy: The mean, over output channels, of the largest absolute cosine between the
            channel's kernel and another's: 0 if all are orthogonal, 1 if each has a twin.
        sparsity: The mean Hoyer sparsity of its feature maps: 0 for a flat map, 1 for a map with
            at most one active pixel. `None` without images.
    """

    shape: tuple[int, ...]
    has_fbr: bool
    distance: float
    filters_used: int
    bank_size: int
    redundancy: float
    sparsity: float | None


class Report(dict[str, KernelReport]):
    """Each kernel's `KernelReport`, by name. It prints as a table."""

    def __repr__(self) -> str:
        rows = [("kernel", "shape", "FBR", "distance", "filters used", "redundancy", "sparsity")]
        rows += [
            (
                name,
                "×".join(map(str, row.shape)),
                "yes" if row.has_fbr else "no",
                f"{row.distance:.3f}",
                f"{row.filters_used}/{row.bank_size}",
                f"{row.redundancy:.3f}",
                "-" if row.sparsity is None else f"{row.sparsity:.3f}",
            )
            for name, row in self.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
        )


def report(model: keras.Model, images: Any = None, regularizer: FBR | None = None) -> Report:
    """Measure each convolution kernel larger than 1×1, with or without FBR on it.

    Args:
        model: A built model.
        images: A batch of inputs, scaled as the model takes them, for the sparsity of feature
            maps. A map is taken after the normalization and activation layers that directly
            follow its convolution.
        regularizer: The FBR whose bank and match to measure against. By default a kernel's own,
            or else the one that `regularize` would give it.

    Returns:
        A `Report`: a dict from kernel names to `KernelReport`s that prints as a table.

    Example:

    >>> model = keras_fbr.models.baseline_cnn((32, 32, 3), 10)
    >>> keras_fbr.report(model)["conv1"].bank_size
    39
    """
    kernels = spatial_kernels(model)
    sparsities = {} if images is None else _sparsities(model, kernels, check_images(model, images))
    rows = Report()
    for kernel in kernels:
        found = match(kernel, regularizer)
        error, norm = np.linalg.norm(found.slices - found.nearest), np.linalg.norm(found.slices)
        with np.errstate(divide="ignore"):
            distance = float(error / norm) if error else 0.0
        rows[kernel.name] = KernelReport(
            shape=tuple(kernel.variable.shape),
            has_fbr=kernel.fbr is not None,
            distance=distance,
            filters_used=len(np.unique(found.indices)),
            bank_size=found.bank_size,
            redundancy=_redundancy(kernel),
            sparsity=sparsities.get(kernel),
        )
    return rows


def _redundancy(kernel: Kernel) -> float:
    matrix = keras.ops.convert_to_numpy(weight_matrix(kernel.values(), kernel.slot.output_axis))
    outputs = unit_norm(matrix.T)
    step = max(1, COSINES_PER_BLOCK // len(outputs))
    largest = []
    for start in range(0, len(outputs), step):
        cosines = np.abs(outputs[start : start + step] @ outputs.T)
        np.fill_diagonal(cosines[:, start:], 0)
        largest.append(cosines.max(axis=1))
    return float(np.concatenate(largest).mean())


def _sparsities(
    model: keras.Model, kernels: list[Kernel], images: np.ndarray
) -> dict[Kernel, float]:
    values = collections.defaultdict(list)
    for start in range(0, len(images), IMAGES_PER_BATCH):
        for kernel, maps in feature_maps(model, kernels, images[start : start + IMAGES_PER_BATCH]):
            pixels = maps.reshape(len(maps) * maps.shape[1], -1)
            if pixels.shape[1] > 1:
                values[kernel].append(_hoyer(pixels))
    return {kernel: float(np.concatenate(parts).mean()) for kernel, parts in values.items()}


def _hoyer(rows: np.ndarray) -> np.ndarray:
    """Measure sparsity by the ratio of the L1 to the L2 norm, which needs no threshold."""
    ratio = np.maximum(np.abs(unit_norm(rows.astype("float64"))).sum(axis=1), 1)
    flat = np.sqrt(rows.shape[1])
    return (flat - ratio) / (flat - 1)
