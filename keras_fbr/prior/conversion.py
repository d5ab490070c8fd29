"""`with_prior`: a copy of a model whose kernels learn in a bank's coordinates."""

import collections
from typing import Any

import keras
import numpy as np

from keras_fbr.arguments import check_strength
from keras_fbr.banks.lookup import Bank, BankLike
from keras_fbr.copying import Copier, Copy, check_built, is_graph
from keras_fbr.internals import all_layers, is_keras_own
from keras_fbr.kernels import Kernel, find_kernels
from keras_fbr.prior.fitting import fit_bases
from keras_fbr.prior.layer import Prior, bank_basis, refuse_trained
from keras_fbr.sampling import Sample, read_sample

# A prior counts for less beside more data, so a strength is one of these divided by the number of
# images. Strong decay is safe only where a normalization undoes it. Elsewhere it fades the signal.
NORMALIZED_WEIGHT, OTHER_WEIGHT = 20, 1
FEWEST_IMAGES, ASSUMED_IMAGES = 500, 10_000
# At Keras's 0.99, a batch norm's statistics trail hundreds of steps behind shrinking kernels.
MOMENTUM = 0.9
TRAINING_METHODS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")


def with_prior(
    model: keras.Model,
    images: Any,
    strength: float | None = None,
    *,
    bank: BankLike = "auto",
    verbose: bool = True,
) -> keras.Model:
    """Return a new model, to train from scratch, whose kernels learn in a bank's coordinates.

    Each trainable convolution is wrapped in a `Prior` of the same name. One that sees the images
    directly learns on whitened patches. Batch norm's momentum is lowered to 0.9 where it is higher.
    All other weights are copied, and frozen layers keep their values. `for_export` turns the
    result into ordinary Keras layers again.

    Args:
        model: A built model whose trainable layers are untrained. It is not changed. A subclassed
            model must wrap its convolutions in `Prior` itself.
        images: The training input as the model takes it: an array (for several inputs, a list or
            dict of arrays), a batched `tf.data.Dataset` or a `PyDataset`. About 256 are read.
        strength: The weight of the L2 penalty on every kernel's coordinates. By default it falls
            with the number of images, and is weaker where no normalization follows the kernel.
        bank: Names of families in `keras_fbr.banks`, joined by `+`, or an array `(count, *size)`.
        verbose: Whether to print what was done.

    Returns:
        An uncompiled model with the same inputs and outputs.

    Example:

    >>> (images, labels), _, _ = keras_fbr.experiments.fashion_sample()
    >>> model = keras_fbr.with_prior(keras_fbr.models.mnist_cnn(), images, verbose=False)
    >>> type(model.get_layer("conv1")).__name__
    'Prior'
    """
    check_built(model)
    if strength is not None:
        check_strength("strength", strength)
    bank = Bank(bank)
    refuse_trained(model)
    sample = read_sample(model, images)
    result = _wrapped_copy(model, bank, sample.small_batch)
    trainable = set(map(id, result.trainable_weights))
    kernels = {k: coordinates for k in find_kernels(result) if (coordinates := k.coordinates)}
    learning = [kernel for kernel in kernels if id(kernel.variable) in trainable]
    if not learning:
        raise _nothing_to_do(model)

    for kernel, coordinates in kernels.items():
        prior = [layer for layer in kernel.paths[0] if isinstance(layer, Prior)][-1]
        own = prior.bank if bank.name == "auto" else bank
        coordinates.basis.assign(bank_basis(kernel, own, kernel in learning))
    normalized, whitened = fit_bases(result, learning, sample)
    count = max(sample.total or ASSUMED_IMAGES, FEWEST_IMAGES)
    strengths = {}
    for kernel in learning:
        default = (NORMALIZED_WEIGHT if kernel in normalized else OTHER_WEIGHT) / count
        strengths[kernel] = default if strength is None else strength
        kernels[kernel].strength.assign(strengths[kernel])
    for norm in slow_norms(result):
        norm.momentum = MOMENTUM
    if verbose:
        print(_summary(strengths, len(whitened), sample, strength))
    return result


def slow_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    """Return the batch norms whose momentum `with_prior` would lower."""
    norms = [x for x in all_layers(model) if isinstance(x, keras.layers.BatchNormalization)]
    return [norm for norm in norms if norm.trainable and norm.momentum > MOMENTUM]


def _wrapped_copy(model: keras.Model, bank: Bank, batch: Any) -> keras.Model:
    trainable = set(map(id, model.trainable_weights))
    # A layer that holds a `Prior` has had its kernels chosen by the user.
    holders = {
        id(layer)
        for kernel in find_kernels(model)
        if id(kernel.variable) in trainable or kernel.has_lora
        for path in kernel.paths
        for layer in path
        if not is_graph(layer) and not any(isinstance(x, Prior) for x in all_layers(layer))
    }

    def wrap(layer: keras.Layer, copy: Copy) -> keras.Layer:
        return Prior(copy(layer), bank=bank) if id(layer) in holders else copy(layer)

    copier = Copier(wrap)
    result = copier.copy(model)
    if is_graph(model):
        result = _with_training_methods(model, result)
    else:
        with keras.StatelessScope():
            result(batch)
    copier.copy_state()
    if len(result.trainable_weights) != len(trainable):
        raise ValueError(
            f"'{model.name}' shares weights between layers in a way that their configs do not "
            "record, so a copy would train them apart. Share whole layers of the model instead."
        )
    return result


def _with_training_methods(model: keras.Model, copy: keras.Model) -> keras.Model:
    """Keep the class of a Functional or Sequential model that has, say, its own `train_step`."""
    kind = type(model)
    own = [name for name in TRAINING_METHODS if not is_keras_own(getattr(kind, name))]
    if not own:
        return copy
    if not is_keras_own(kind.__init__):
        raise ValueError(
            f"`with_prior` cannot make a new {kind.__name__}, whose `{own[0]}` would be lost. Pass "
            "it the plain network, and build your class around the result."
        )
    if isinstance(model, keras.Sequential):
        return kind([keras.Input(batch_shape=copy.input_shape), *copy.layers], name=copy.name)
    return kind(copy.input, copy.output, name=copy.name)


def _nothing_to_do(model: keras.Model) -> ValueError:
    if is_graph(model):
        return ValueError(f"'{model.name}' has no trainable convolution to put a prior on.")
    return ValueError(
        f"'{model.name}' is a subclassed model with no trainable `Prior`. Wrap its convolutions "
        "where it makes them, as in `keras_fbr.Prior(keras.layers.Conv2D(32, 3))`."
    )


def _summary(
    strengths: dict[Kernel, float], whitened: int, sample: Sample, given: float | None
) -> str:
    counts = collections.Counter(strengths.values())
    values = ", ".join(f"{value:.2g} on {count}" for value, count in counts.items())
    images = "" if given is not None else f" for {sample.total or ASSUMED_IMAGES:,} images"
    penalty = sum(
        value * np.square(kernel.variable.numpy()).sum() for kernel, value in strengths.items()
    )
    lines = [
        f"Put a prior on {len(strengths)} kernels, {whitened} of them on whitened patches.",
        f"Strength{images}: {values}. The penalty starts at {penalty:.3g}.",
    ]
    if images and sample.total is None:
        lines.append("That number of images is a guess: the dataset does not tell its length.")
    return "\n".join(lines)
