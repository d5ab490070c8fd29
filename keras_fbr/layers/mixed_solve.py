"""The channel mix that comes before the solve in `LI`, `GI`, `GID` and `GIS`."""

from typing import Any

import keras
from keras import ops

from keras_fbr import arrays
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.layers.green_function_conv import GreenFunctionConv
from keras_fbr.poisson import maps
from keras_fbr.poisson.domain import Boundary
from keras_fbr.poisson.maps import Shape


class MixedSolve(GreenFunctionConv):
    """Mixes the first `channels` channels, runs `operator` on them and appends the rest."""

    def __init__(
        self,
        filters: int | None = None,
        mix: str | None = "full",
        channels: int | None = None,
        padding: int = 4,
        boundary: Boundary = "padded",
        method: str = "auto",
        data_format: str | None = None,
        mix_initializer: Any = None,
        mix_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(padding, boundary, method, data_format, **kwargs)
        check_choice("mix", mix, ("full", "scale", None))
        for name, value in (("filters", filters), ("channels", channels)):
            if value is not None:
                check_integer(name, value, minimum=1)
        if filters is not None and mix != "full":
            raise ValueError(
                "`filters` needs `mix='full'`, the only mix that can change the number of "
                f"channels. Received: filters={filters}, mix={mix!r}"
            )
        if mix is None and not (mix_initializer is None and mix_regularizer is None):
            raise ValueError(
                "`mix_initializer` and `mix_regularizer` need weights: use `mix='full'` or "
                "`mix='scale'`. Received: mix=None"
            )
        self.filters = filters and int(filters)
        self.mix = mix
        self.channels = channels and int(channels)
        self.mix_initializer = keras.initializers.get(mix_initializer)
        self.mix_regularizer = keras.regularizers.get(mix_regularizer)

    def _widths(self, rank: int, available: int) -> tuple[int, int, int]:
        """Return how many channels enter the mix, leave it, and leave the solve."""
        taken = self.channels or available
        if taken > available:
            raise ValueError(
                f"`channels` must be at most the input's {available} channels. "
                f"Received: channels={taken}"
            )
        blocks_in, blocks_out = (quantity.block_count(rank) for quantity in self.operator)
        if self.filters:
            maps.check_blocks("`filters`", self.filters, rank, blocks_out, "Round it up.")
            return taken, self.filters // blocks_out * blocks_in, self.filters
        subject = "`channels`" if self.channels else f"The number of channels into `{self.name}`"
        cure = "Set `filters` or `channels`, or change the layer before."
        maps.check_blocks(subject, taken, rank, blocks_in, cure)
        return taken, taken, taken // blocks_in * blocks_out

    def _build_channels(self, rank: int, channels: int) -> int:
        taken, mixed, _ = self._widths(rank, channels)
        axis = 1 if self.data_format == "channels_first" else -1
        self.input_spec = keras.InputSpec(ndim=rank + 2, axes={axis: channels})
        if self.mix is not None:
            full = self.mix == "full"
            self.kernel = self.add_weight(
                name="kernel",
                shape=(taken, mixed) if full else (taken,),
                initializer=self.mix_initializer or ("glorot_uniform" if full else "ones"),
                regularizer=self.mix_regularizer,
                autocast=False,
            )
        return mixed // self.operator.source.block_count(rank)

    def _transform(self, x: Tensor, training: bool) -> Tensor:
        if self.channels in (None, x.shape[-1]):
            return super()._transform(self._mix(x), training)
        solved = super()._transform(self._mix(x[..., : self.channels]), training)
        return ops.concatenate([solved, x[..., self.channels :]], -1)

    def _mix(self, x: Tensor) -> Tensor:
        if self.mix is None:
            return x
        kernel = ops.cast(self.kernel, x.dtype)
        if self.mix == "scale":
            return x * kernel
        pixels = arrays.matmul(xp.reshape(x, (-1, x.shape[-1])), kernel)
        return xp.reshape(pixels, (-1, *arrays.shape(x)[1:-1], kernel.shape[-1]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        size, available = maps.split_shape("inputs", input_shape, self.data_format)
        taken, _, solved = self._widths(len(size), available)
        return maps.join_shape(input_shape[0], size, solved + available - taken, self.data_format)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": self.filters,
            "mix": self.mix,
            "channels": self.channels,
            "mix_initializer": keras.initializers.serialize(self.mix_initializer),
            "mix_regularizer": keras.regularizers.serialize(self.mix_regularizer),
        }
