"""The layers of the paper's Figure 2, and the hybrid of its section 3.2."""

import keras

from keras_fbr.layers.mixed_solve import MixedSolve
from keras_fbr.poisson.operators import INTEGRATE, INTEGRATE_AND_SUM, PROJECT, SOLVE


@keras.saving.register_keras_serializable(package="keras_fbr")
class GID(MixedSolve):
    """Gradient integration derivative: mixes the channels, then keeps their conservative part.

    After the mix, the channels are a vector field E in blocks: all x components (along width),
    then all y, then in 3-D all z. The layer returns grad(solve(div E)), which has no curl and
    sees the whole map.

    Args:
        filters: Number of channels that the solve returns. Needs `mix="full"`. By default the
            mix keeps the number of channels.
        mix: `"full"` is a 1×1 convolution without bias or activation, `"scale"` is one weight a
            channel, and `None` is no weights.
        channels: Sends only this many first channels through the layer, in blocks of their own,
            and appends the rest unchanged.
        padding: As for `GreenFunctionConv`.
        boundary: `"padded"` (the paper's), or `"neumann"` or `"periodic"`, which make the solve a
            projection. A tuple gives one of those two for each axis.
        method: As for `GreenFunctionConv`.
        data_format: As for `GreenFunctionConv`.
        mix_initializer: Defaults to Glorot uniform for `"full"` and to ones for `"scale"`.
        mix_regularizer: Regularizer of the mix's weights.
        **kwargs: `spacing`, `screening` and `learn_screening`, as for `GreenFunctionConv`.

    Input shape:
        `(batch, height, width, 2n)` or `(batch, depth, height, width, 3n)`.

    Output shape:
        The same, unless `filters` is set.

    Example:

    >>> tuple(keras_fbr.GID()(np.ones((2, 28, 28, 32))).shape)
    (2, 28, 28, 32)

    Reference: [Beaini et al., 2020](https://arxiv.org/abs/2003.05182)
    """

    operator = PROJECT


@keras.saving.register_keras_serializable(package="keras_fbr")
class LI(MixedSolve):
    """Laplacian integration: mixes the channels, then solves ∇²I = L for each.

    Takes the arguments of `GID`, and also `boundary="dirichlet"`. Returns float32 under float16.

    Input shape:
        `(batch, height, width, n)` or `(batch, depth, height, width, n)`.

    Output shape:
        The same, unless `filters` is set.

    Example:

    >>> tuple(keras_fbr.LI(filters=4)(np.ones((2, 28, 28, 3))).shape)
    (2, 28, 28, 4)
    """

    operator = SOLVE


@keras.saving.register_keras_serializable(package="keras_fbr")
class GI(MixedSolve):
    """Gradient integration: mixes the channels into a field E, and returns solve(div E).

    Takes the arguments and the channel blocks of `GID`. Returns float32 under float16.

    Input shape:
        `(batch, height, width, 2n)` or `(batch, depth, height, width, 3n)`.

    Output shape:
        The same with `n` channels, or `filters`.

    Example:

    >>> tuple(keras_fbr.GI()(np.ones((2, 28, 28, 6))).shape)
    (2, 28, 28, 3)
    """

    operator = INTEGRATE


@keras.saving.register_keras_serializable(package="keras_fbr")
class GIS(MixedSolve):
    """Gradient integration and sum: S + solve(div E), from mixed blocks S, Ex, Ey (and Ez).

    Takes the arguments of `GID`. Returns float32 under float16.

    Input shape:
        `(batch, height, width, 3n)` or `(batch, depth, height, width, 4n)`.

    Output shape:
        The same with `n` channels, or `filters`.

    Example:

    >>> tuple(keras_fbr.GIS(filters=3)(np.ones((2, 28, 28, 16))).shape)
    (2, 28, 28, 3)

    Reference: our reading of the abstract of
    [Beaini et al., 2019](https://arxiv.org/abs/1908.08331)
    """

    operator = INTEGRATE_AND_SUM
