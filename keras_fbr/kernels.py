"""Where Keras keeps the convolution kernels of a model, and how it lays them out."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_fbr.internals import sublayers
from keras_fbr.regularizers import FBR
from keras_fbr.regularizers.combined import terms
from keras_fbr.regularizers.coordinates import Coordinates


@dataclasses.dataclass(frozen=True)
class Slot:
    """The attributes that hold one kernel and its settings, and the axes of its outputs."""

    variable: str
    regularizer: str
    initializer: str
    output_axis: int | tuple[int, ...] = -1


PLAIN = Slot("kernel", "kernel_regularizer", "kernel_initializer")
TRANSPOSED = dataclasses.replace(PLAIN, output_axis=-2)
# Each pair of an input channel and a multiplier is an output.
DEPTHWISE = Slot("kernel", "depthwise_regularizer", "depthwise_initializer", (-2, -1))
SEPARABLE = dataclasses.replace(DEPTHWISE, variable="depthwise_kernel")
RECURRENT = Slot("recurrent_kernel", "recurrent_regularizer", "recurrent_initializer")

SLOTS = {
    (layers.Conv1D, layers.Conv2D, layers.Conv3D): [PLAIN],
    (layers.Conv1DTranspose, layers.Conv2DTranspose, layers.Conv3DTranspose): [TRANSPOSED],
    (layers.DepthwiseConv1D, layers.DepthwiseConv2D): [DEPTHWISE],
    (layers.SeparableConv1D, layers.SeparableConv2D): [SEPARABLE],
    (layers.ConvLSTM1D, layers.ConvLSTM2D, layers.ConvLSTM3D): [PLAIN, RECURRENT],
}


@dataclasses.dataclass(eq=False)
class Kernel:
    """One convolution kernel. A shared layer has several `paths` from the model down to it."""

    slot: Slot
    paths: list[tuple[keras.Layer, ...]]

    @property
    def layer(self) -> keras.Layer:
        return self.paths[0][-1]

    @property
    def layer_name(self) -> str:
        """The names from the model down to the layer, joined by slashes."""
        return path_name(self.paths[0])

    @property
    def name(self) -> str:
        return self.layer_name + ("/recurrent" if self.slot is RECURRENT else "")

    @property
    def owner(self) -> keras.Layer:
        """The layer that has the slot's attributes: a ConvLSTM's cell, or the layer itself."""
        return getattr(self.layer, "cell", self.layer)

    @property
    def variable(self) -> keras.Variable:
        return getattr(self.owner, self.slot.variable)

    @property
    def fbr(self) -> FBR | None:
        """The first FBR on the kernel. Under LoRA it is a computed tensor, which has none."""
        found = terms(getattr(self.variable, "regularizer", None))
        return next((term for term in found if isinstance(term, FBR)), None)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(self.layer.kernel_size)

    @property
    def is_spatial(self) -> bool:
        return math.prod(self.size) > 1

    @property
    def has_lora(self) -> bool:
        return getattr(self.layer, "lora_enabled", False)

    @property
    def coordinates(self) -> Coordinates | None:
        """If the kernel learns under a prior, what turns its variable into the real kernel."""
        regularizer = getattr(self.variable, "regularizer", None)
        return regularizer if isinstance(regularizer, Coordinates) else None

    def values(self) -> np.ndarray:
        """Return the kernel that the layer convolves with."""
        kernel = self.coordinates.kernel(self.variable) if self.coordinates else self.variable
        return keras.ops.convert_to_numpy(kernel).astype("float32")

    def as_planes(self, maps: Any) -> np.ndarray:
        """Return the layer's input or output as `(batch, channels, *sides)`."""
        values = keras.ops.convert_to_numpy(keras.ops.cast(maps, "float32"))
        # A ConvLSTM's time steps join the batch.
        values = values.reshape(-1, *values.shape[-len(self.size) - 1 :])
        return np.moveaxis(values, -1, 1) if self.layer.data_format == "channels_last" else values


def as_slices(kernel: np.ndarray) -> np.ndarray:
    """Return a kernel's cross-sections at each input and output channel: `(in * out, *size)`."""
    return np.moveaxis(kernel.reshape(*kernel.shape[:-2], -1), -1, 0)


def find_kernels(model: keras.Layer) -> list[Kernel]:
    """Return each convolution kernel of a built model once, in the order of its layers."""
    if not isinstance(model, keras.Layer):
        raise ValueError(f"`model` must be a Keras model or layer. Received: model={model!r:.80}")
    kernels: dict[tuple[int, Slot], Kernel] = {}
    for path in walk(model):
        for slot in _slots(path[-1]):
            kernels.setdefault((id(path[-1]), slot), Kernel(slot, [])).paths.append(path)
    # A layer that a built model never calls has no kernel.
    built = [kernel for kernel in kernels.values() if kernel.owner.built]
    if not model.built and (not built or len(built) < len(kernels)):
        raise ValueError(
            f"'{model.name}' is not built, so it has no kernels yet. Start it with a "
            "`keras.Input`, or call it once on a batch."
        )
    return built


def foreign_kernels(model: keras.Layer, kernels: list[Kernel]) -> list[str]:
    """Name the weights that look like convolution kernels but are in no layer that we know."""
    known = {id(weight) for kernel in kernels for weight in kernel.layer.weights}
    return [
        weight.path
        for weight in model.weights
        if id(weight) not in known and weight.ndim in (4, 5) and min(weight.shape[:2]) > 1
    ]


def spatial_kernels(model: keras.Layer) -> list[Kernel]:
    """Return the kernels larger than 1×1, of which there must be one."""
    kernels = [kernel for kernel in find_kernels(model) if kernel.is_spatial]
    if not kernels:
        raise ValueError(f"'{model.name}' has no convolution larger than 1×1 to look at.")
    return kernels


def walk(layer: keras.Layer, above: tuple[keras.Layer, ...] = ()) -> Iterator[tuple]:
    """Yield the path from `layer` down to itself and to every layer within it."""
    path = (*above, layer)
    yield path
    for child in sublayers(layer):
        if not any(child is ancestor for ancestor in path):
            yield from walk(child, path)


def path_name(path: tuple[keras.Layer, ...]) -> str:
    """Join the layers' names with slashes. Control characters are escaped, for printing."""
    # A `Prior` has the name of the layer that it wraps.
    name = "/".join(name for name, _ in itertools.groupby(x.name for x in path[1:] or path))
    return name if name.isprintable() else repr(name)[1:-1]


def _slots(layer: keras.Layer) -> list[Slot]:
    return next((slots for kinds, slots in SLOTS.items() if isinstance(layer, kinds)), [])
