"""Which kernels `regularize` was asked for, and which of them it cannot serve."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import keras

from keras_fbr.internals import is_keras_own
from keras_fbr.kernels import Kernel, path_name, walk

type Layers = str | keras.Layer | Iterable[str | keras.Layer] | Callable[[keras.Layer], bool] | None


def choose(model: keras.Layer, kernels: list[Kernel], layers: Layers) -> dict[Kernel, bool]:
    """Return the chosen kernels, each with whether its own layer was asked for by name."""
    if layers is None:
        return dict.fromkeys(kernels, False)
    if isinstance(layers, type):
        raise ValueError(
            "`layers` takes names, layers or a predicate, not a class. Pass `lambda layer: "
            f"isinstance(layer, {layers.__name__})`. Received: the class {layers.__name__}"
        )
    if callable(layers) and not isinstance(layers, keras.Layer):
        return {kernel: False for kernel in kernels if layers(kernel.layer)}
    paths = list(walk(model))
    single = isinstance(layers, str | keras.Layer) or not isinstance(layers, Iterable)
    entries: Any = [layers] if single else layers
    chosen: dict[Kernel, bool] = {}
    for entry in entries:
        found = {id(path[-1]) for path in paths if _is_entry(path, entry)}
        within = [
            kernel
            for kernel in kernels
            if any(id(layer) in found for path in kernel.paths for layer in path)
        ]
        if not within:
            raise ValueError(
                f"Each entry of `layers` must be a convolution in '{model.name}' or hold one. "
                f"Received: {getattr(entry, 'name', entry)!r}, which "
                f"{'has no convolution that fits' if found else 'is not in the model'}."
            )
        for kernel in within:
            chosen[kernel] = chosen.get(kernel, False) or id(kernel.layer) in found
    return chosen


def _is_entry(path: tuple[keras.Layer, ...], entry: object) -> bool:
    if isinstance(entry, str):
        return entry in (path[-1].name, path_name(path))
    return entry is path[-1]


def lost_on_saving(kernel: Kernel) -> str | None:
    """Return why a loaded or cloned model would lose the kernel's regularizer, or `None`."""
    for path in kernel.paths:
        for parent, child in itertools.pairwise(path):
            if not _saves_child(parent, child):
                return f"it is made inside '{parent.name}', whose config does not hold it"
    if kernel.slot.regularizer not in _config(kernel.layer):
        return f"its config has no `{kernel.slot.regularizer}`"
    if not _constructor_keeps(kernel.layer, kernel.slot.regularizer):
        return f"its constructor drops `{kernel.slot.regularizer}`"
    return None


def _constructor_keeps(layer: keras.Layer, argument: str) -> bool:
    if is_keras_own(type(layer)):
        return True
    try:
        copy = type(layer).from_config(_config(layer) | {argument: "l2"})
    except TypeError, ValueError:
        return False
    return isinstance(getattr(copy, argument), keras.regularizers.L2)


def _saves_child(parent: keras.Layer, child: keras.Layer) -> bool:
    # Keras's own containers always do, and a large model's config is slow to make.
    if isinstance(parent, keras.Model) and is_keras_own(type(parent)):
        return True
    return _mentions_layer(list(_config(parent).values()), child.name)


def _config(layer: keras.Layer) -> dict[str, Any]:
    try:
        return layer.get_config()
    except NotImplementedError:
        return {}


def _mentions_layer(config: Any, name: str) -> bool:
    """Whether a layer of this name is anywhere in a config, serialized or not."""
    if isinstance(config, dict):
        return config.get("name") == name or _mentions_layer(list(config.values()), name)
    if isinstance(config, list | tuple):
        return any(_mentions_layer(item, name) for item in config)
    return isinstance(config, keras.Layer) and config.name == name
