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
# Noise of this deviation is far above a normalization's epsilon.
LARGE_DEVIATION = 4.0


class _SeenEnough(BaseException):
    """Ends a run early. Keras would rewrite an `Exception` on its way up."""


def first_kernels(model: keras.Model, kernels: list[Kernel], batch: Any) -> list[Kernel]:
    """Return the kernels whose input no other kernel or matrix has a part in."""
    matrices = [w for w in model.weights if w.ndim > 1 and keras.backend.is_float_dtype(w.dtype)]
    changes = [(weight, ops.full(weight.shape, np.nan, weight.dtype)) for weight in matrices]
    plain, changed = (_inputs(model, kernels, batch, values) for values in ([], changes))
    # With NaN in every matrix, a first kernel's input stays the same. A finite input would be no
    # proof, since some layers turn NaN into zeros.
    first = [k for k in changed if np.array_equal(changed[k], plain.get(k, ()))]
    # But augmentation that does not use Keras's seeds changes every input from run to run.
    earliest = next(iter(changed.values()), None)
    if not first and earliest is not None and np.isfinite(earliest).all() and earliest.std():
        return [k for k in changed if np.array_equal(changed[k], earliest)]
    return first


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
    convolutions = {
        id(k.layer): k for k in kernels if k.owner is k.layer and _activation_keeps_scale(k)
    }
    followed: dict[int, tuple[Any, Kernel]] = {}  # Holding a tensor stops the reuse of its `id`.
    undone: dict[Kernel, bool] = {}

    def follow(layer: keras.Layer, inputs: Any, run: Callable[[Any], Any]) -> Any:
        outputs = run(inputs)
        for x in keras.tree.flatten(inputs):
            if id(x) not in followed:
                continue
            _, kernel = followed[id(x)]
            is_plain = x is inputs and ops.is_tensor(outputs)
            if is_plain and not layer.weights and _doubling_gives(run, _noise(x, 0.5), 2):
                followed[id(outputs)] = outputs, kernel
            else:
                is_undone = is_plain and _doubling_gives(run, _noise(x, LARGE_DEVIATION), 1)
                undone[kernel] = undone.get(kernel, True) and is_undone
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


def _activation_keeps_scale(kernel: Kernel) -> bool:
    return _doubling_gives(
        kernel.layer.activation, ops.convert_to_tensor([[-2.0, -0.5, 0.5, 2.0]]), 2
    )


def _noise(like: Any, deviation: float) -> Any:
    values = np.random.default_rng(0).normal(scale=deviation, size=tuple(like.shape))
    return ops.cast(values.astype("float32"), like.dtype)


def _doubling_gives(run: Callable[[Any], Any], x: Any, factor: int) -> bool:
    """Whether doubling the input multiplies the output by `factor`. Zeros prove nothing."""
    expected, found = factor * _array(run(x)), _array(run(2 * x))
    return bool(np.linalg.norm(found - expected) < TOLERANCE * np.linalg.norm(expected))


def _array(x: Any) -> np.ndarray:
    return ops.convert_to_numpy(ops.cast(x, "float32")).astype("float64")
