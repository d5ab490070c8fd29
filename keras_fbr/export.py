"""`for_export`: a copy of a model for serving."""

import inspect
import tempfile
from collections.abc import Callable
from typing import Any

import keras

from keras_fbr.initializer import BankInitializer
from keras_fbr.layers import GreenFunctionConv
from keras_fbr.regularizers import FBR, Combined, Orthogonality

OUR_REGULARIZERS = FBR, Combined, Orthogonality


def for_export(model: keras.Model, input_shape: Any = None) -> keras.Model:
    """Return a copy of a model that SavedModel, LiteRT, ONNX Runtime and OpenVINO can all run.

    The copy is not compiled, and has none of this package's regularizers and initializers. Its
    Green's function layers use `method="matrix"`, and layers of mixed precision compute in
    float32. If it has no Green's function layer, its `.keras` file loads without this package.

    Args:
        model: A built model. It is not changed. Layers of your own need a `get_config`.
        input_shape: The shape of one example, to fix sizes that the model leaves open: only a
            SavedModel can solve at sizes unknown until run time. For several inputs, a list or
            dict of shapes, as the model takes them.

    Returns:
        A model with the same predictions and weights of its own. A subclassed model comes
        wrapped in a Functional one, of the size that it was built for.

    Example:

    >>> model = keras_fbr.models.inception((None, None, 1))
    >>> keras_fbr.for_export(model, (320, 320, 1)).input_shape
    (None, 320, 320, 1)
    """
    if not isinstance(model, keras.Model) or not model.built:
        raise ValueError(
            "`model` must be a built Keras model: start it with a `keras.Input`, or call it once. "
            f"Received: model={model!r:.80}"
        )
    copies: dict[keras.Layer, keras.Layer] = {}
    if _is_graph(model):
        result = _copy(model, copies, _graph_inputs(model, input_shape))
    else:
        inputs = _subclass_inputs(model, input_shape)
        result = keras.Model(inputs, _copy(model, copies)(inputs), name=f"{model.name}_export")
    for original, copy in copies.items():
        if not _is_graph(original):
            _copy_state(original, copy)
    return result


def _is_graph(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.Sequential | keras.Function) and _is_keras_own(type(layer).call)


def _is_keras_own(method: Callable) -> bool:
    return method.__module__.startswith("keras.src.")


def _copy(layer: keras.Layer, copies: dict, inputs: Any = None) -> keras.Layer:
    """`clone_model` alone would compile its copies, and refuse a `Lambda`."""
    if not isinstance(layer, keras.Layer):
        return layer  # An operation of `keras.ops`, which has no state.
    if layer in copies:
        return copies[layer]
    if not _is_graph(layer):
        copy = _from_config(layer)
        _make_portable(copy)
    elif isinstance(layer, keras.Sequential):
        first = [_input_like(layer.inputs[0])] if inputs is None else [inputs]
        copy = keras.Sequential(first + [_copy(x, copies) for x in layer.layers], name=layer.name)
    else:
        uncompiled = keras.Model(layer.input, layer.output, name=layer.name)
        copy = keras.models.clone_model(uncompiled, inputs, lambda x: _copy(x, copies))
    copies[layer] = copy
    return copy


def _from_config(layer: keras.Layer) -> keras.Layer:
    if type(layer) is keras.layers.Lambda:
        settings = layer._output_shape, layer.mask, layer.arguments
        return keras.layers.Lambda(layer.function, *settings, name=layer.name, dtype=layer.dtype)
    known: dict[str, Any] = {f.__name__: f for f in vars(layer).values() if inspect.isfunction(f)}
    for inner in layer._flatten_layers():
        if _forgets_arguments(inner):
            raise _cannot_copy(inner)
        known[type(inner).__name__] = type(inner)
    try:
        with keras.saving.custom_object_scope(known):
            return type(layer).from_config(layer.get_config())
    except (NotImplementedError, TypeError, ValueError) as error:
        raise _cannot_copy(layer) from error


def _forgets_arguments(layer: keras.Layer) -> bool:
    """Keras records a layer's arguments but not a model's, whose copy would get the defaults."""
    kind = type(layer)
    if not isinstance(layer, keras.Model) or _is_keras_own(kind.__init__):
        return False
    arguments = inspect.getfullargspec(kind.__init__)
    own = {*arguments.args[1:], *arguments.kwonlyargs} - {"name"}
    return bool(own) and _is_keras_own(kind.get_config)


def _cannot_copy(layer: keras.Layer) -> ValueError:
    return ValueError(
        f"`for_export` cannot copy '{layer.name}' ({type(layer).__name__}). As for `model.save`, "
        "a class of your own needs a `get_config` and `from_config` that make it again, and a "
        "lambda must become a function with `@keras.saving.register_keras_serializable()`."
    )


def _make_portable(root: keras.Layer) -> None:
    for layer in root._flatten_layers():
        if (
            layer.dtype_policy.name.startswith("mixed_")
            and not layer.dtype_policy.quantization_mode
        ):
            layer.dtype_policy = "float32"
        if isinstance(layer, GreenFunctionConv):
            layer.method = "matrix"
        for name, value in list(vars(layer).items()):
            if isinstance(value, OUR_REGULARIZERS):
                setattr(layer, name, None)
            elif isinstance(value, BankInitializer):
                setattr(layer, name, keras.initializers.GlorotUniform())
    for weight in root.weights:
        if isinstance(weight.regularizer, OUR_REGULARIZERS):
            weight.regularizer = None


def _copy_state(original: keras.Layer, copy: keras.Layer) -> None:
    """Go through saving's hooks: `Normalization`, for one, does more in them than assign."""
    _make_portable(copy)  # Again, for the layers that `build` has made since.
    for source, target in zip(original._flatten_layers(), copy._flatten_layers(), strict=True):
        if source.built and not target.built:  # Tracing the copy did not reach it.
            target.build_from_config(source.get_build_config())
        store: dict[str, Any] = {}
        source.save_own_variables(store)
        target.load_own_variables(store)
        if hasattr(source, "save_assets"):  # The vocabulary of a lookup layer.
            with tempfile.TemporaryDirectory() as folder:
                source.save_assets(folder)
                target.load_assets(folder)


def _subclass_inputs(model: keras.Model, input_shape: Any) -> Any:
    if input_shape is not None:
        return keras.tree.map_shape_structure(keras.Input, input_shape)
    if batch_shape := (model.get_build_config() or {}).get("input_shape"):
        return keras.tree.map_shape_structure(lambda shape: keras.Input(shape[1:]), batch_shape)
    raise ValueError(
        f"'{model.name}' does not know its input's shape, so `input_shape` must give it. "
        "Received: input_shape=None"
    )


def _graph_inputs(model: keras.Model, input_shape: Any) -> Any:
    """Return `keras.Input`s of these shapes, with the names and dtypes of the model's own."""
    if input_shape is None:
        return None
    own = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    try:
        return keras.tree.map_structure_up_to(own, _input_like, own, input_shape)
    except (TypeError, ValueError) as error:
        taken = keras.tree.map_structure(lambda x: x.shape[1:], own)
        raise ValueError(
            f"`input_shape` must fill in the shape that the model takes, {taken}, without the "
            f"batch axis. Received: input_shape={input_shape!r}"
        ) from error


def _input_like(x: keras.KerasTensor, shape: Any = None) -> keras.KerasTensor:
    shape = x.shape[1:] if shape is None else tuple(shape)
    if any(own not in (None, new) for own, new in zip(x.shape[1:], shape, strict=True)):
        raise ValueError(f"{shape} does not fit {x.shape}")
    return keras.Input(shape, x.shape[0], x.dtype, name=x.name)
