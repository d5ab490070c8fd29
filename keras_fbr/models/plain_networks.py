"""The two plain CNNs of the FBR paper (Ayyoubzadeh and Wu, arXiv:1907.11110)."""

from collections.abc import Sequence

import keras
from keras import layers
from keras.regularizers import Regularizer

from keras_fbr.arguments import check_integer, check_positive
from keras_fbr.backend import Tensor
from keras_fbr.models.checks import channel_axis, image_input


def baseline_cnn(
    input_shape: Sequence[int],
    classes: int,
    regularizer: Regularizer | None = None,
    *,
    width: float = 1.0,
    first_kernel_size: int = 7,
    small_kernels: bool = False,
    extra_pools: bool = False,
) -> keras.Model:
    """The FBR paper's network for CIFAR-10 and Caltech-101 (our reading of its Figure 4).

    Three blocks of two convolutions with batch norm (32 of 7×7, 64 of 5×5, 128 of 3×3), each
    block ending in max-pool and dropout, then one dense layer.

    Args:
        input_shape: Shape of one image, with pixels in 0..1.
        classes: Number of logits.
        regularizer: Kernel regularizer of the first four convolutions.
        width: Multiplies every convolution's number of filters.
        first_kernel_size: Side of the first kernel (the paper's Table 2).
        small_kernels: Makes every kernel 3×3, the first too (section 3.6).
        extra_pools: Also pools after the first and third convolutions (section 3.4).

    Returns:
        An uncompiled model from `(batch, *input_shape)` to logits `(batch, classes)`.

    Example:

    >>> model = keras_fbr.models.baseline_cnn((32, 32, 3), 10, keras_fbr.FBR(1e-4))
    >>> model.output_shape
    (None, 10)
    """
    check_integer("first_kernel_size", first_kernel_size, minimum=1)
    check_positive("width", width)
    if small_kernels and first_kernel_size != 7:
        raise ValueError(
            "`small_kernels` makes every kernel 3×3, so leave `first_kernel_size` out. "
            f"Received: first_kernel_size={first_kernel_size}"
        )
    sizes = [3] * 6 if small_kernels else [first_kernel_size, 7, 5, 5, 3, 3]
    x = images = image_input(input_shape, classes, smallest=32 if extra_pools else 8)
    for number, size in enumerate(sizes, start=1):
        block = (number - 1) // 2
        filters = max(1, round(32 * 2**block * width))
        x = _convolve(x, number, filters, size, regularizer if number <= 4 else None)
        ends_block = number % 2 == 0
        if ends_block or (extra_pools and number in (1, 3)):
            x = layers.MaxPooling2D(name=f"pool{number}")(x)
        if ends_block:
            x = layers.Dropout((0.2, 0.3, 0.4)[block], name=f"dropout{number}")(x)
    return keras.Model(images, _classify(x, classes), name="baseline_cnn")


def mnist_cnn(
    input_shape: Sequence[int] = (28, 28, 1),
    classes: int = 10,
    regularizer: Regularizer | None = None,
) -> keras.Model:
    """The FBR paper's network for MNIST: five convolutions and 0.61 M parameters (section 3.1).

    The paper gives only those two figures; the widths and kernel sizes are our reading.

    Args:
        input_shape: Shape of one image, with pixels in 0..1.
        classes: Number of logits.
        regularizer: Kernel regularizer of the first three convolutions.

    Returns:
        An uncompiled model from `(batch, *input_shape)` to logits `(batch, classes)`.

    Example:

    >>> model = keras_fbr.models.mnist_cnn(regularizer=keras_fbr.FBR(1e-4))
    >>> round(model.count_params() / 1e6, 2)
    0.61
    """
    x = images = image_input(input_shape, classes, smallest=8)
    widths_and_sizes = [(32, 7), (64, 5), (128, 5), (128, 3), (160, 3)]
    for number, (filters, size) in enumerate(widths_and_sizes, start=1):
        x = _convolve(x, number, filters, size, regularizer if number <= 3 else None)
        if number in (1, 2, 5):
            x = layers.MaxPooling2D(name=f"pool{number}")(x)
    x = layers.Dropout(0.4, name="dropout")(x)
    return keras.Model(images, _classify(x, classes), name="mnist_cnn")


def _convolve(
    x: Tensor, number: int, filters: int, size: int, regularizer: Regularizer | None
) -> Tensor:
    x = layers.Conv2D(
        filters,
        size,
        padding="same",
        use_bias=False,
        kernel_regularizer=regularizer,
        name=f"conv{number}",
    )(x)
    # Keras's momentum of 0.99 needs more steps to settle than a small data set gives.
    x = layers.BatchNormalization(channel_axis(), momentum=0.9, name=f"norm{number}")(x)
    return layers.ReLU(name=f"relu{number}")(x)


def _classify(x: Tensor, classes: int) -> Tensor:
    return layers.Dense(classes, name="logits")(layers.Flatten(name="flatten")(x))
