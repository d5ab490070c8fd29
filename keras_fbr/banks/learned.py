"""Banks drawn from the kernels of trained networks (the FBR paper's section 3.6)."""

import os

import keras
import numpy as np

from keras_fbr.arguments import check_integer
from keras_fbr.banks.sampling import Size, check_size
from keras_fbr.kernels import as_slices, find_kernels

VGG16_REPOSITORY = "timm/vgg16.tv_in1k"
VGG16_KERNELS = ("features.0.weight", "features.2.weight")


def from_model(model: keras.Layer, size: Size, count: int = 256, seed: int = 0) -> np.ndarray:
    """A random sample of the slices of a model's convolution kernels, at their own amplitude.

    Args:
        model: A built model, or one layer of it.
        size: An integer for a square, or one to three sides. Other kernels are left out.
        count: Number of filters. None is zero and none repeats.
        seed: Seed of the sample.

    Returns:
        An array of shape `(count, *size)`.

    Example:

    >>> teacher = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Conv2D(64, 5)])
    >>> keras_fbr.banks.from_model(teacher, 5, count=100).shape
    (100, 5, 5)
    """
    sides, kernels = check_size(size), find_kernels(model)
    slices = [as_slices(kernel.values()) for kernel in kernels if kernel.size == sides]
    if not slices:
        raise ValueError(
            f"`size` must be that of a kernel in '{model.name}', which has "
            f"{sorted({kernel.size for kernel in kernels})}. Received: size={sides}"
        )
    return _sample(np.concatenate(slices), count, seed)


def vgg16(count: int = 256, seed: int = 0, path: str | os.PathLike | None = None) -> np.ndarray:
    """A random sample of the 4,288 slices in the first two layers of VGG16, trained on ImageNet.

    Needs the `vgg` extra: `pip install "keras_fbr[vgg]"`.

    Args:
        count: Number of filters.
        seed: Seed of the sample.
        path: A `.safetensors` file with torchvision's names and layout. By default
            `timm/vgg16.tv_in1k` (553 MB) is downloaded once from the Hugging Face Hub.

    Returns:
        An array of shape `(count, 3, 3)`, at the amplitude of the trained weights.

    Example:

    ```python
    regularizer = keras_fbr.FBR(bank=keras_fbr.banks.vgg16())
    ```
    """
    check_integer("count", count, minimum=1)
    try:
        from safetensors import SafetensorError, safe_open

        if path is None:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(VGG16_REPOSITORY, "model.safetensors")
    except ImportError as error:
        raise ImportError('`vgg16` needs an extra: pip install "keras_fbr[vgg]"') from error
    try:
        with safe_open(path, framework="numpy") as file:
            kernels = [file.get_tensor(name) for name in VGG16_KERNELS]
        if any(kernel.shape[2:] != (3, 3) for kernel in kernels):
            raise SafetensorError(f"shapes {[kernel.shape for kernel in kernels]}")
    except SafetensorError as error:
        raise ValueError(
            f"`path` must be a safetensors file that holds {VGG16_KERNELS}, each of shape "
            f"(out, in, 3, 3). Received: path='{path}' ({error})"
        ) from error
    # PyTorch keeps height and width last. Like Keras it correlates, so nothing is flipped.
    return _sample(np.concatenate([kernel.reshape(-1, 3, 3) for kernel in kernels]), count, seed)


def _sample(slices: np.ndarray, count: int, seed: int) -> np.ndarray:
    check_integer("count", count, minimum=1)
    chosen: dict[bytes, int] = {}
    for index in np.random.default_rng(seed).permutation(len(slices)):
        if slices[index].any():
            chosen.setdefault(slices[index].tobytes(), index)
        if len(chosen) == count:
            return slices[list(chosen.values())].astype("float64")
    raise ValueError(
        f"`count` must be at most {len(chosen)}, the number of different nonzero slices in the "
        f"kernels. Received: count={count}"
    )
