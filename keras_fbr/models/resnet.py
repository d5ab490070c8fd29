"""The FBR paper's network for ImageNet (section 3.5)."""

from collections.abc import Sequence

import keras
from keras.regularizers import Regularizer

from keras_fbr.attach import regularize
from keras_fbr.models.checks import image_input


def resnet50(
    input_shape: Sequence[int] = (224, 224, 3),
    classes: int = 1000,
    regularizer: Regularizer | None = None,
) -> keras.Model:
    """`keras.applications.ResNet50` with random weights, and a penalty on its spatial kernels.

    Args:
        input_shape: Shape of one image, with pixels in 0..1, at least 32 pixels a side.
        classes: Number of logits.
        regularizer: Given to `regularize`, which puts it on the 7×7 convolution and the sixteen
            of 3×3. `None` is no penalty.

    Returns:
        An uncompiled model from `(batch, *input_shape)` to logits `(batch, classes)`.

    Example:

    >>> model = keras_fbr.models.resnet50((64, 64, 3), 100, keras_fbr.FBR(1e-4))
    >>> len(model.losses)
    17
    """
    model = keras.applications.ResNet50(
        weights=None,
        input_tensor=image_input(input_shape, classes, smallest=32, flattens=False),
        input_shape=tuple(input_shape),
        classes=classes,
        classifier_activation=None,
    )
    if regularizer is not None:
        regularize(model, regularizer, verbose=False)
    return model
