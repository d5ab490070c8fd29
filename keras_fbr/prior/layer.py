import math
from typing import Any

import keras
import numpy as np

from keras_fbr.arguments import check_strength, listing
from keras_fbr.banks.lookup import Bank, BankLike
from keras_fbr.freshness import trained_layers
from keras_fbr.internals import Substitution
from keras_fbr.kernels import Kernel, find_kernels
from keras_fbr.regularizers.coordinates import Coordinates


@keras.saving.register_keras_serializable(package="keras_fbr")
class Prior(keras.Layer):
    """Makes the convolution kernels in a layer learn in a filter bank's coordinates.

    Each slice of a kernel is `R θ`, where `R` is the bank's basis and stays fixed. The wrapped
    layer's own variable holds `θ`, which has an L2 penalty. `with_prior` adds these layers to a
    Sequential or Functional model. In a subclassed model, wrap the convolutions yourself, and then
    pass the model to `with_prior`, which fits them to your images.

    Args:
        layer: An untrained convolution, or any layer that holds some.
        strength: The weight of the L2 penalty on `θ`, until `with_prior` replaces it.
        bank: Names of families in `keras_fbr.banks`, joined by `+`, or an array `(count, *size)`.
        **kwargs: Those of any layer. The name is that of `layer` by default.

    Call arguments:
        Those of `layer`, whose inputs and outputs it has too.

    Example:

    >>> layer = keras_fbr.Prior(keras.layers.Conv2D(8, 5))
    >>> tuple(layer(np.ones((1, 12, 12, 3))).shape)
    (1, 8, 8, 8)
    """

    def __init__(
        self, layer: keras.Layer, strength: float = 1e-4, bank: BankLike = "auto", **kwargs: Any
    ) -> None:
        if not isinstance(layer, keras.Layer):
            raise ValueError(f"`layer` must be a Keras layer. Received: layer={layer!r:.80}")
        if layer.built:
            refuse_trained(layer)
        # Kernels are formed at full precision. The wrapped layer casts them, and its inputs.
        defaults = {"name": layer.name, "dtype": layer.variable_dtype, "autocast": False}
        super().__init__(**defaults | kwargs)
        self.layer = layer
        self.strength = check_strength("strength", strength)
        self.bank = Bank(bank)
        self.supports_masking = layer.supports_masking

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.built:  # `build` would get only the first argument's shape.
            shapes, named_shapes = keras.tree.map_structure(_symbolic, (args, kwargs))
            self.layer(*shapes, **named_shapes)
        return super().__call__(*args, **kwargs)

    def build(self, input_shape: Any) -> None:
        if not self.layer.built:
            self.layer(keras.tree.map_shape_structure(keras.KerasTensor, input_shape))
        kernels = find_kernels(self.layer)
        if not kernels:
            raise ValueError(
                f"`layer` must be or hold a convolution. Received: {type(self.layer).__name__}"
            )
        if lora := [kernel.name for kernel in kernels if kernel.has_lora]:
            raise ValueError(
                f"LoRA is enabled on {listing(lora)}. It adapts a trained kernel, and a prior is "
                "for training from scratch."
            )
        # A kernel that already has coordinates belongs to another `Prior`, inside this one.
        self._kernels = [kernel for kernel in kernels if not kernel.coordinates]
        for number, kernel in enumerate(self._kernels):
            learns = kernel.variable.trainable
            basis = self._constant(f"basis_{number}", bank_basis(kernel, self.bank, learns))
            Coordinates(kernel.variable, basis, self._constant(f"strength_{number}", self.strength))

    def _constant(self, name: str, value: Any) -> keras.Variable:
        """Keep a constant as a weight, which is saved. Another machine may find another basis."""
        dtype = "float64" if self.variable_dtype == "float64" else "float32"
        initializer = keras.initializers.Constant(np.asarray(value, dtype))
        return self.add_weight(
            np.shape(value), initializer, dtype, trainable=False, autocast=False, name=name
        )

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        parts = self._parts()
        kernels = [(variable, each.kernel(variable)) for variable, each in parts]
        with Substitution(self.layer, kernels) as substitution:
            outputs = self.layer(inputs, *args, **kwargs)
        for variable, each in parts:
            if id(variable) in substitution.assigned:  # As by `SpectralNormalization`.
                variable.assign(each.theta(substitution.assigned[id(variable)]))
        return outputs

    @property
    def kernel(self) -> Any:
        """The real kernel of the first convolution. The wrapped layer's own `kernel` holds `θ`."""
        variable, coordinates = self._parts()[0]
        return coordinates.kernel(variable)

    def _parts(self) -> list[tuple[keras.Variable, Coordinates]]:
        return [(k.variable, each) for k in self._kernels if (each := k.coordinates)]

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        return self.layer.compute_output_spec(*args, **kwargs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return self.layer.compute_mask(inputs, previous_mask)

    def get_build_config(self) -> None:
        """Save no shape, so that loading builds `layer` by a call, which reaches more of it."""

    def get_config(self) -> dict[str, Any]:
        layer = keras.saving.serialize_keras_object(self.layer)
        layer.pop("build_config", None)
        own = {"layer": layer, "strength": self.strength, "bank": self.bank.config()}
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Prior:
        return cls(**config | {"layer": keras.saving.deserialize_keras_object(config["layer"])})


def bank_basis(kernel: Kernel, bank: Bank, learns: bool) -> np.ndarray:
    """Return the bank's basis, or the identity for a kernel that is frozen or 1×1."""
    if learns and kernel.is_spatial:
        return bank.basis(kernel.size)
    return np.eye(math.prod(kernel.size))


def refuse_trained(model: keras.Layer) -> None:
    if trained := trained_layers(model):
        raise ValueError(
            f"A prior is for training from scratch, but the weights of {listing(trained)} were "
            "trained or loaded. Freeze those layers to keep them, use `regularize` to fine-tune "
            "them, or pass `keras.models.clone_model(model)` to start anew."
        )


def _symbolic(x: Any) -> Any:
    if isinstance(x, keras.KerasTensor | np.ndarray) or keras.ops.is_tensor(x):
        return keras.KerasTensor(tuple(x.shape), keras.backend.standardize_dtype(x.dtype))
    return x
