"""`for_export`: a copy of a model for serving."""

from typing import Any

import keras

from keras_fbr.copying import Copier, Copy, check_built, input_like, is_graph
from keras_fbr.initializer import BankInitializer
from keras_fbr.internals import all_layers
from keras_fbr.kernels import find_kernels
from keras_fbr.layers import GreenFunctionConv
from keras_fbr.prior import Prior
from keras_fbr.regularizers import FBR, Combined, Orthogonality

OUR_REGULARIZERS = FBR, Combined, Orthogonality


def for_export(model: keras.Model, input_shape: Any = None) -> keras.Model:
    """Return a copy of a model that SavedModel, LiteRT, ONNX Runtime and OpenVINO can all run.

    The copy is not compiled, and has none of this package's regularizers and initializers. Each
    `Prior` is folded into the layer that it wraps. Green's function layers use `method="matrix"`,
    and layers of mixed precision compute in float32. If it has no Green's function layer, its
    `.keras` file loads without this package. A `Reconstruct` layer runs only in a SavedModel.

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
    check_built(model)
    copier = Copier(_plain)
    if is_graph(model):
        result = copier.copy(model, _graph_inputs(model, input_shape))
    else:
        inputs = _subclass_inputs(model, input_shape)
        result = keras.Model(
            inputs, _plain(model, copier.copy)(inputs), name=f"{model.name}_export"
        )
    copier.copy_state()
    _make_portable(result)  # Again, for the layers that `build` has made since.
    for original, copy in copier.copies.items():
        if not is_graph(original):
            _fold_priors(original, copy)
    return result


def _plain(layer: keras.Layer, copy: Copy) -> keras.Layer:
    if not isinstance(layer, Prior):
        return _make_portable(copy(layer))
    inner = _plain(layer.layer, copy)
    inner.name = layer.name
    return inner


def _fold_priors(original: keras.Layer, copy: keras.Layer) -> None:
    """Give each layer that has lost its `Prior` the real kernel in place of the coordinates."""
    if not original.built:
        return
    for source, target in zip(find_kernels(original), find_kernels(copy), strict=True):
        if source.coordinates and not target.coordinates:
            target.variable.assign(source.coordinates.kernel(source.variable))


def _make_portable(root: keras.Layer) -> keras.Layer:
    for layer in all_layers(root):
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
        # Not `isinstance`: a `Prior` inside a custom layer stays, and needs its `Coordinates`.
        if type(weight.regularizer) in OUR_REGULARIZERS:
            weight.regularizer = None
    return root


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
        return keras.tree.map_structure_up_to(own, input_like, own, input_shape)
    except (TypeError, ValueError) as error:
        taken = keras.tree.map_structure(lambda x: x.shape[1:], own)
        raise ValueError(
            f"`input_shape` must fill in the shape that the model takes, {taken}, without the "
            f"batch axis. Received: input_shape={input_shape!r}"
        ) from error
