"""What a model does around its kernels, learned by running it and not by reading its graph.

Each run is in training mode, and leaves statistics and random seeds as they were.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_fbr.internals import all_layers, sublayers
from keras_fbr.kernels import Kernel
from keras_fbr.watching import Watcher, watching

# Two results that differ by less than this share of their norm count as the same.
TOLERANCE = 0.02
# Inputs of this root mean square are far above a normalization's epsilon.
LARGE = 4.0


class _SeenEnough(BaseException):
    """Ends a run early. Keras would rewrite an `Exception` on its way up."""


def first_kernels(model: keras.Model, kernels: list[Kernel], batch: Any) -> list[Kernel]:
    """Return the kernels whose input stays the same when all kernels and matrices change."""
    changes = [(weight, 2 * weight + 0.1) for weight in model.weights if weight.ndim > 1]
    plain, changed = (_inputs(model, kernels, batch, values) for values in ([], changes))
    return [k for k in plain if k in changed and np.array_equal(plain[k], changed[k])]


def kernel_inputs(
    model: keras.Model, kernels: list[Kernel], batches: list[Any]
) -> Iterator[tuple[Kernel, np.ndarray]]:
    """Yield what each kernel is given for each batch, as `(batch, channels, *sides)`."""
    for batch in batches if kernels else []:
        yield from _inputs(model, kernels, batch, []).items()


def normalized_kernels(model: keras.Model, kernels: list[Kernel], batch: Any) -> set[Kernel]:
    """Return the kernels whose scale a normalization undoes.

    A convolution's output is followed through the layers that have no weights and double with it,
    such as ReLU and pooling. Each other layer that it reaches must not notice it doubling.
    """
    convolutions = {id(k.layer): k for k in kernels if k.owner is k.layer and _doubles_itself(k)}
    followed: dict[int, tuple[Any, Kernel]] = {}  # It holds each tensor, to keep its `id` taken.
    undone: dict[Kernel, bool] = {}

    def follow(layer: keras.Layer, inputs: Any, run: Callable[[Any], Any]) -> Any:
        outputs = run(inputs)
        for x in keras.tree.flatten(inputs):
            if id(x) not in followed:
                continue
            _, kernel = followed[id(x)]
            is_plain = x is inputs and ops.is_tensor(outputs)
            if is_plain and not layer.weights and _same(run(2 * x), 2 * outputs):
                followed[id(outputs)] = outputs, kernel
            else:
                undone[kernel] = undone.get(kernel, True) and is_plain and _ignores_scale(run, x)
        if id(layer) in convolutions:
            followed[id(outputs)] = outputs, convolutions[id(layer)]
        return outputs

    _run(model, batch, [layer for layer in all_layers(model) if not sublayers(layer)], follow)
    return {kernel for kernel, is_undone in undone.items() if is_undone}


def _inputs(
    model: keras.Model, kernels: list[Kernel], batch: Any, values: Sequence[Any]
) -> dict[Kernel, np.ndarray]:
    """Return each kernel's input at its first call."""
    waiting, found = {id(kernel.layer): kernel for kernel in kernels}, {}

    def record(layer: keras.Layer, inputs: Any, run: Callable[[Any], Any]) -> Any:
        if inputs is not None and (kernel := waiting.pop(id(layer), None)):
            found[kernel] = kernel.as_planes(inputs)
        if not waiting:
            raise _SeenEnough
        return run(inputs)

    _run(model, batch, [kernel.layer for kernel in kernels], record, values)
    return found


def _run(
    model: keras.Model,
    batch: Any,
    layers: list[keras.Layer],
    watcher: Watcher,
    values: Sequence[Any] = (),
) -> None:
    with contextlib.suppress(_SeenEnough), keras.StatelessScope(values), watching(layers, watcher):
        model(batch, training=True)


def _doubles_itself(kernel: Kernel) -> bool:
    x = ops.convert_to_tensor([[-2.0, -0.5, 0.5, 2.0]])
    return _same(kernel.layer.activation(2 * x), 2 * kernel.layer.activation(x))


def _ignores_scale(run: Callable[[Any], Any], x: Any) -> bool:
    size = float(np.sqrt(np.mean(np.square(_array(x)))))
    if not 0 < size < np.inf:
        return False
    large = x * (LARGE / size)
    return _same(run(large), run(2 * large))


def _same(first: Any, second: Any) -> bool:
    """Zeros prove nothing, so they are not the same as anything."""
    first, second = _array(first), _array(second)
    return bool(np.linalg.norm(first - second) < TOLERANCE * np.linalg.norm(first))


def _array(x: Any) -> np.ndarray:
    return ops.convert_to_numpy(ops.cast(x, "float32")).astype("float64")
