"""Seeing what layers take and give, in nested and subclassed models too."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras

# Takes a layer, its first argument, and a function that runs the layer on such an argument.
Watcher = Callable[[keras.Layer, Any, Callable[[Any], Any]], Any]


@contextlib.contextmanager
def watching(layers: Iterable[keras.Layer], watcher: Watcher) -> Iterator[None]:
    """Send each eager call of these layers through `watcher`, which returns the outputs."""

    def watch(layer: keras.Layer) -> None:
        call = layer.call

        def watched_call(*args: Any, **kwargs: Any) -> Any:
            if not args:
                return watcher(layer, None, lambda _: call(**kwargs))
            return watcher(layer, args[0], lambda inputs: call(inputs, *args[1:], **kwargs))

        layer.call = watched_call

    distinct = {id(layer): layer for layer in layers}.values()
    for layer in distinct:
        watch(layer)
    try:
        yield
    finally:
        for layer in distinct:
            del layer.call
