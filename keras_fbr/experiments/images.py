"""One rule that turns any image into the pixels a model takes."""

import io
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

Shape = tuple[int, int, int]
ImageLike = str | os.PathLike[str] | bytes | np.ndarray

# Named, because Pillow would also hand PostScript files to an interpreter.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)

RESIZE_RULE = (
    "Apply the EXIF rotation, scale 16-bit pixels to 8 bits, lay transparent pixels on white, "
    "convert to the model's channels, stretch the whole image to its height and width with "
    "Pillow's antialiased bilinear filter, and divide by 255. "
    "keras_fbr.experiments.read_image(path, input_shape) does all of it."
)


def read_image(image: ImageLike, input_shape: Sequence[int]) -> np.ndarray:
    """Read an image exactly as `compare` reads its training data.

    Args:
        image: A file's path or bytes, or a uint8 array `(height, width[, channels])`.
        input_shape: The model's `(height, width, channels)`, with 1 or 3 channels.

    Returns:
        A float32 array of shape `input_shape`, in 0..1.

    Example:

    ```python
    pixels = read_image("cat.jpg", model.input_shape[1:])
    logits = model.predict(pixels[None])
    ```
    """
    height, width, channels = input_shape
    return to_unit_range(decode(image, (height, width, channels)))


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    return np.divide(pixels, 255, dtype="float32")


def decode(image: ImageLike, shape: Shape) -> np.ndarray:
    """Return uint8 pixels of the given shape, following `RESIZE_RULE`."""
    if isinstance(image, np.ndarray) and image.shape == shape and image.dtype == np.uint8:
        return image
    height, width, channels = shape
    with open_image(image) as picture:
        # A large JPEG decodes several times faster at a fraction of its size.
        picture.draft(None, (4 * max(height, width),) * 2)
        ImageOps.exif_transpose(picture, in_place=True)
        plain = _plain(picture, channels)
    return np.asarray(plain.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def brightest(image: ImageLike) -> int:
    """Return the largest value in any channel at 8 bits, before resizing."""
    with open_image(image) as picture:
        return int(np.asarray(_plain(picture, channels=3)).max())


def open_image(image: ImageLike) -> Image.Image:
    if isinstance(image, np.ndarray):
        return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    return Image.open(io.BytesIO(image) if isinstance(image, bytes) else image, formats=FORMATS)


def _plain(picture: Image.Image, channels: int) -> Image.Image:
    return _on_white(_eight_bit(picture)).convert("L" if channels == 1 else "RGB")


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Scale deep pixels, which Pillow's own conversion clips to white."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    pixels, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise ValueError(f"its pixels span {pixels.min()}..{pixels.max()}, outside 0..{white}")
    return Image.fromarray(np.rint(pixels * (255 / white)).astype("uint8"))


def _on_white(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
