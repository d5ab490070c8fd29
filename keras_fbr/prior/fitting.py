"""Fitting the bases of a model's priors to its images."""

import collections

import keras
import numpy as np

from keras_fbr.kernels import RECURRENT, TRANSPOSED, Kernel
from keras_fbr.prior import probes
from keras_fbr.prior.whitening import patches, whitening_basis
from keras_fbr.sampling import Sample


def fit_bases(
    model: keras.Model, kernels: list[Kernel], sample: Sample
) -> tuple[set[Kernel], list[Kernel]]:
    """Whiten the bases of the first layers, and scale those that no normalization follows.

    Return the kernels whose scale a normalization undoes, and those that were whitened.
    """
    # The slices of these two kinds do not meet patches of the layer's input.
    sliding = [k for k in kernels if k.is_spatial and k.slot not in (TRANSPOSED, RECURRENT)]
    first = probes.first_kernels(model, sliding, sample.small_batch)
    whitened = _whiten(model, first, sample)
    normalized = probes.normalized_kernels(model, kernels, sample.small_batch)
    _keep_gain(model, [k for k in sliding if k not in normalized and k not in whitened], sample)
    return normalized, whitened


def _whiten(model: keras.Model, kernels: list[Kernel], sample: Sample) -> list[Kernel]:
    rows = collections.defaultdict(list)
    for kernel, planes in probes.kernel_inputs(model, kernels, sample.batches):
        if not np.isfinite(planes).all():
            raise ValueError(
                f"`images` must reach '{kernel.name}' finite. The layers before it gave a NaN or "
                "infinity."
            )
        rows[kernel].append(patches(kernel, planes))
    whitened = []
    for kernel, parts in rows.items():
        if (basis := whitening_basis(kernel, np.concatenate(parts))) is not None:
            _basis(kernel).assign(basis)
            whitened.append(kernel)
    return whitened


def _keep_gain(model: keras.Model, kernels: list[Kernel], sample: Sample) -> None:
    """Scale each basis so that its layer starts with the gain that its initializer meant.

    Feature maps are smooth and so are a bank's longest axes. Left alone, that would multiply the
    signal at each layer of a network without normalization.
    """
    for kernel, planes in probes.kernel_inputs(model, kernels, [sample.small_batch]):
        rows, basis = patches(kernel, planes), keras.ops.convert_to_numpy(_basis(kernel))
        if np.isfinite(rows).all() and rows.any():
            _basis(kernel).assign(basis * (np.linalg.norm(rows) / np.linalg.norm(rows @ basis)))


def _basis(kernel: Kernel) -> keras.Variable:
    assert kernel.coordinates
    return kernel.coordinates.basis
