"""One rule that turns any image into the pixels a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from keras_fbr.data.decoding import ImageLike, decode

Shape = tuple[int, int, int]
Range = tuple[float, float]

LUMA = np.array([19595, 38470, 7471], "float32") / 2**16  # Pillow's weights for grey.
FEWEST_LEVELS = 16  # A deep image that spans fewer of the 255 would lose its content at 8 bits.
RESIZE_RULE = (
    "Apply the EXIF rotation, scale 8-bit pixels from 0..255 and others from pixel_range to 0..1, "
    "lay transparent pixels on white, convert to the model's channels, and stretch the whole image "
    "to its height and width with Pillow's antialiased bilinear filter. "
    "keras_fbr.experiments.read_image(path, input_shape, pixel_range) does all of it."
)


@dataclass(frozen=True)
class PixelRule:
    """How a data set's images are read. It is stored with the model.

    Attributes:
        shape: The model's `(height, width, channels)`.
        range: The values that become 0 and 1 in an image that does not have 8 bits. `None`
            stands for the whole range of 16 bits, or 0..1 for floats.
        dtype: The images' own type. `"uint8"` rounds all pixels to 8 bits.
    """

    shape: Shape
    range: Range | None = None
    dtype: str = "uint8"

    @property
    def stored_dtype(self) -> str:
        return "uint8" if self.dtype == "uint8" else "float32"

    @property
    def input_range(self) -> Range:
        """The values that become 0 and 1 in an image of the rule's own type."""
        return (0, 255) if self.dtype == "uint8" or not self.range else self.range

    def read(self, image: ImageLike) -> np.ndarray:
        """Return pixels of the rule's shape: uint8, or for deep images float32 in 0..1."""
        height, width, channels = self.shape
        pixels, may_have_alpha = decode(image, max(height, width), keep_alpha=channels == 4)
        pixels = _with_channels(self._scaled(pixels), channels, may_have_alpha)
        pixels = _resized(pixels, height, width)
        return np.ascontiguousarray(np.broadcast_to(pixels, self.shape))

    def _scaled(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == "uint8":
            return pixels if self.dtype == "uint8" else to_unit_range(pixels)
        low, high = self.range or _whole_range(pixels)
        if (self.dtype, pixels.dtype, high) == ("uint8", "uint16", 65535) and pixels.shape[2] > 1:
            return (pixels >> 8).astype("uint8")  # As Pillow reads deep colour.
        # Clipped before resizing, which would smear a hot pixel. NaN marks missing data.
        clipped = pixels.astype(np.result_type(pixels, "float32")).clip(low, high)
        unit = np.nan_to_num((clipped - low) / (high - low)).clip(0, 1).astype("float32")
        return np.rint(255 * unit).astype("uint8") if self.dtype == "uint8" else unit


def read_image(
    image: ImageLike, input_shape: Sequence[int], pixel_range: Sequence[float] | None = None
) -> np.ndarray:
    """Read an image exactly as `compare` reads its training data.

    Args:
        image: A file's path or bytes, or an array `(height, width[, channels])`.
        input_shape: The model's `(height, width, channels)`.
        pixel_range: For images of more than 8 bits, the `pixel_range` in `best_model.json`.

    Returns:
        A float32 array of shape `input_shape`, in 0..1.

    Example:

    ```python
    pixels = read_image("cat.jpg", model.input_shape[1:])
    logits = model.predict(pixels[None])
    ```
    """
    height, width, channels = input_shape
    rule = PixelRule((height, width, channels))
    if pixel_range is not None:
        low, high = pixel_range
        rule = PixelRule(rule.shape, (low, high), "float32")
    return to_unit_range(rule.read(image))


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    return np.divide(pixels, 255 if pixels.dtype == "uint8" else 1, dtype="float32")


def is_transparency(band: np.ndarray) -> bool:
    """Alpha is more often at its largest value than in between. A measured band is not."""
    top = band.max()
    return bool(top > 0 and (band == top).sum() >= ((band > 0) & (band < top)).sum())


def _whole_range(pixels: np.ndarray) -> Range:
    white = 65535 if pixels.dtype.kind in "iu" else 1
    low, high = float(pixels.min()), float(pixels.max())
    span = np.ptp(np.quantile(pixels.astype(float), (0.01, 0.99)))
    if not 0 <= low <= high <= white or 0 < span < white * FEWEST_LEVELS / 255:
        raise ValueError(
            f"its {pixels.dtype} pixels span {low:g}..{high:g}, which fits neither 8 bits nor "
            f"0..{white}, and there is no `pixel_range` to scale them by"
        )
    return 0, white


def _with_channels(pixels: np.ndarray, channels: int, may_have_alpha: bool) -> np.ndarray:
    """Convert to the model's channels, except that grey stays one band until it is resized."""
    dtype, white = pixels.dtype, 255 if pixels.dtype == "uint8" else 1
    if pixels.shape[2] == channels:
        return pixels
    if channels not in (1, 3) or pixels.shape[2] not in (1, 3, 4):
        raise ValueError(f"it has {pixels.shape[2]} bands or pages, and not {channels}")
    if pixels.shape[2] == 4:
        pixels, last = pixels[..., :3], pixels[..., 3:]
        if may_have_alpha and is_transparency(last) and last.min() < white:
            pixels = white + (pixels - np.float32(white)) * (last / np.float32(white))
    if pixels.shape[2] > channels:
        pixels = (pixels @ LUMA)[..., None]
    return (pixels if dtype != "uint8" or pixels.dtype == dtype else pixels + 0.5).astype(dtype)


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    is_rgb = pixels.shape[2] == 3 and pixels.dtype == "uint8"
    pictures = map(Image.fromarray, [pixels] if is_rgb else np.moveaxis(pixels, 2, 0))
    resized = (picture.resize((width, height), Image.Resampling.BILINEAR) for picture in pictures)
    return np.dstack(list(map(np.asarray, resized)))
