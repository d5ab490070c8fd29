"""The layer over `poisson.reconstruct`."""

from typing import Any

import keras

from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.domain import Spacing
from keras_fbr.poisson.reconstruction import MAX_ITERATIONS, TOLERANCE, check_settings, reconstruct

NAMES = ("field", "values", "confidence", "weights", "mask")


@keras.saving.register_keras_serializable(package="keras_fbr")
class Reconstruct(keras.Layer):
    """Returns the map whose gradient is nearest to a field, and that stays near known values.

    It has no weights of its own. Call it with the arrays of `poisson.reconstruct`: the field first
    and the others by name, or all in one list or dict. It returns float32 under mixed precision.

    Args:
        spacing: As for `poisson.reconstruct`.
        tolerance: As for `poisson.reconstruct`.
        max_iterations: As for `poisson.reconstruct`.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras's setting.

    Input shape:
        A field of `(batch, height, width, 2n)` or `(batch, depth, height, width, 3n)`.

    Output shape:
        The same with `n` channels.

    Example:

    >>> field, depth = keras.Input((32, 32, 2)), keras.Input((32, 32, 1))
    >>> keras_fbr.Reconstruct()(field, values=depth, confidence=10.0).shape
    (None, 32, 32, 1)
    """

    def __init__(
        self,
        *,
        spacing: Spacing = 1.0,
        tolerance: float = TOLERANCE,
        max_iterations: int = MAX_ITERATIONS,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        # Float16 would round measured values, and overflow a large confidence.
        super().__init__(**{"autocast": False, **kwargs})
        self.spacing = check_settings(spacing, tolerance, max_iterations)
        self.tolerance, self.max_iterations = float(tolerance), int(max_iterations)
        self.data_format = maps.resolve_data_format(data_format)

    def call(
        self,
        field: Any,
        values: Tensor = None,
        confidence: Tensor = None,
        weights: Tensor = None,
        mask: Tensor = None,
    ) -> Tensor:
        named = dict(zip(NAMES[1:], (values, confidence, weights, mask), strict=True))
        arrays = _by_name(field, named)
        field = keras.ops.cast(arrays.pop("field"), self._output_dtype)
        return reconstruct(field, **arrays, **self._settings())

    @property
    def _output_dtype(self) -> str:
        return "float64" if self.compute_dtype == "float64" else "float32"

    def compute_output_spec(self, field: Any, *others: Tensor, **named: Tensor) -> Tensor:
        arrays = _by_name(field, dict(zip(NAMES[1:], others, strict=False)) | named)
        shape = self.compute_output_shape(arrays["field"].shape)
        return keras.KerasTensor(shape, self._output_dtype)

    def compute_output_shape(self, field_shape: maps.Shape) -> maps.Shape:
        size, channels = maps.split_shape("field", field_shape, self.data_format)
        subject, cure = "The number of channels of `field`", "Change the layer before."
        maps.check_blocks(subject, channels, len(size), len(size), cure)
        return maps.join_shape(field_shape[0], size, channels // len(size), self.data_format)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """Keras takes `mask` for a mask of time steps, and would warn that it is lost."""

    def _settings(self) -> dict[str, Any]:
        names = "spacing", "tolerance", "max_iterations", "data_format"
        return {name: getattr(self, name) for name in names}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._settings()}


def _by_name(inputs: Any, named: dict[str, Tensor]) -> dict[str, Tensor]:
    # For a list of inputs, Keras passes a list of its own empty masks as `mask`.
    named = {k: x for k, x in named.items() if any(y is not None for y in keras.tree.flatten(x))}
    if isinstance(inputs, list | tuple):
        inputs = dict(zip((*NAMES, "more"), inputs, strict=False))
    elif not isinstance(inputs, dict):
        inputs = {"field": inputs}
    if "field" not in inputs or not set(inputs) <= set(NAMES) - set(named):
        raise ValueError(
            f"`Reconstruct` takes a field, and at most one each of {NAMES[1:]}. "
            f"Received: {[*inputs, *named]}"
        )
    return {**inputs, **named}
