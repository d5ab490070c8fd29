"""The solve alone, which the other layers extend."""

import math
from typing import Any

import keras
from keras import ops

from keras_fbr import arrays
from keras_fbr.arguments import check_strength
from keras_fbr.backend import Tensor
from keras_fbr.poisson import maps
from keras_fbr.poisson.domain import Boundary, Domain, Spacing
from keras_fbr.poisson.maps import Shape
from keras_fbr.poisson.operators import POTENTIAL, SOLVE
from keras_fbr.poisson.solver import Solver

# Where a learned screening starts if none is given. Its influence then reaches ten pixels.
FIRST_SCREENING = 0.01


@keras.saving.register_keras_serializable(package="keras_fbr")
class GreenFunctionConv(keras.Layer):
    """Solves the Poisson equation ∇²I = L for each channel (the paper's Algorithms A and B).

    Every output pixel depends on every input pixel. It solves in
    float32 or better. It amplifies smooth input by about (size / 2π)², so under float16 it
    returns float32.

    Args:
        padding: Zeros around the map, for `boundary="padded"`. With 0 the map is periodic.
        boundary: `"padded"` is the paper's, with the potential zero at the padded corner.
            `"neumann"` has no flux across the edge and potentials of zero mean. `"dirichlet"`
            has zero potential just outside the map. `"periodic"` wraps around, with potentials of
            zero mean. A tuple gives one of these last three for each axis, in the array's order.
        method: `"fft"`, `"matrix"` or `"auto"`; only rounding differs. `"auto"` takes the
            faster. With any of them, a TensorFlow export at known sizes of up to 1,024 a side
            runs in every runtime.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras's setting.
        spacing: The distance between pixels, or a tuple of one for each axis.
        screening: Solves ∇²I − screening · I = L instead, which limits a pixel's influence to
            about `1 / sqrt(screening)`. With 0 and no Dirichlet axis, the mean of L is dropped.
        learn_screening: Whether each solve learns its own screening, from `screening` or 0.01.

    Input shape:
        `(batch, height, width, channels)` or `(batch, depth, height, width, channels)`. Only the
        number of channels must be known.

    Output shape:
        The same.

    Example:

    >>> tuple(keras_fbr.GreenFunctionConv()(np.ones((2, 28, 28, 3))).shape)
    (2, 28, 28, 3)

    Reference: [Beaini et al., 2020](https://arxiv.org/abs/2003.05182)
    """

    operator = SOLVE

    def __init__(
        self,
        padding: int = 4,
        boundary: Boundary = "padded",
        method: str = "auto",
        data_format: str | None = None,
        *,
        spacing: Spacing = 1.0,
        screening: float = 0.0,
        learn_screening: bool = False,
        **kwargs: Any,
    ) -> None:
        # Autocasting would overflow a potential that comes from another of these layers.
        super().__init__(**{"autocast": False, **kwargs})
        domain = Domain(boundary, padding, spacing)
        Solver(self.operator, domain, method).check_settings()
        self.padding, self.boundary, self.spacing = domain.padding, domain.boundary, domain.spacing
        self.method = method
        self.data_format = maps.resolve_data_format(data_format)
        self.screening = check_strength("screening", screening)
        self.learn_screening = bool(learn_screening)
        if learn_screening and not screening:
            self.screening = FIRST_SCREENING

    @property
    def _solver(self) -> Solver:
        domain = Domain(self.boundary, self.padding, self.spacing)
        screening = None if self.learn_screening else self.screening
        return Solver(self.operator, domain, self.method, screening)

    def build(self, input_shape: Shape) -> None:
        size, channels = maps.split_shape("inputs", input_shape, self.data_format)
        self._solver.check_size(size)
        solves = self._build_channels(len(size), channels)
        if self.learn_screening:
            # A logarithm stays positive, and suits a value that ranges over powers of ten.
            start = keras.initializers.Constant(math.log(self.screening))
            self.log_screening = self.add_weight(
                (solves,), start, name="log_screening", autocast=False
            )

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        maps.split_shape("inputs", inputs.shape, self.data_format)
        x = maps.to_solver(inputs, self.data_format, self.compute_dtype)
        y = self._transform(x, bool(training))
        return maps.from_solver(arrays.as_dtype(y, self._output_dtype), self.data_format)

    def _build_channels(self, rank: int, channels: int) -> int:
        """Check the channels, create weights for them, and return the number of solves."""
        return channels

    def _transform(self, x: Tensor, training: bool) -> Tensor:
        if self.learn_screening:
            return self._solver(x, ops.exp(ops.cast(self.log_screening, x.dtype)), training)
        return self._solver(x, None, training)

    @property
    def _output_dtype(self) -> str:
        overflows = self.compute_dtype == "float16" and self.operator.target is POTENTIAL
        return "float32" if overflows else self.compute_dtype

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        maps.split_shape("inputs", input_shape, self.data_format)
        return tuple(input_shape)

    def compute_output_spec(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self._output_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "padding": self.padding,
            "boundary": self.boundary,
            "method": self.method,
            "data_format": self.data_format,
            "spacing": self.spacing,
            "screening": self.screening,
            "learn_screening": self.learn_screening,
        }
