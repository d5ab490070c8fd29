"""Choose the rule for reading a data set from a sample of its training images."""

import collections
import contextlib
import functools
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.data.decoding import MOST_BANDS, Decoded, ImageLike, decode
from keras_fbr.data.pixels import PixelRule, Range, is_transparency

Size = int | tuple[int, int] | None

DEFAULT_SIZE, LARGEST_OWN_SIZE, LARGEST_SIZE = 64, 128, 4096
USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))


class Traits(NamedTuple):
    """What the survey keeps of an image. For a deep one, that includes some pixels and a range."""

    size: tuple[int, ...]
    bands: int
    dtype: str
    values: np.ndarray
    pixel_range: Range | None


def choose_rule(
    images: Iterable[ImageLike],
    size: Size,
    channels: int | None,
    usual_channels: int,
    eight_bit: bool,
) -> PixelRule:
    """Survey `images`. The other arguments are `load_data`'s, and the `Source`'s `channels`."""
    if channels is not None:
        check_choice("channels", channels, range(1, MOST_BANDS + 1))
    sample = []
    for image in images:
        with contextlib.suppress(ValueError, OSError):  # `load_data` reports unreadable files.
            sample.append(_traits(decode(image, LARGEST_OWN_SIZE, keep_alpha=True)))
    bands = _commonest([x.bands for x in sample] or [usual_channels])
    shape = (
        *_sides(size, {x.size for x in sample}),
        channels or (usual_channels if bands in (1, 3) else bands),
    )
    dtype = _commonest([x.dtype for x in sample] or ["uint8"])
    deep = [x.values for x in sample if len(x.values)]
    if dtype == "uint8" or not deep:
        return PixelRule(shape)
    found = _range_of_all([x.pixel_range for x in sample if x.pixel_range])
    usual_range = next((x for x in USUAL_RANGES if _share_of(x, found)), None)
    if usual_range and (eight_bit or _has_eight_bits(deep, usual_range, dtype)):
        return PixelRule(shape, usual_range)
    own = dtype if dtype in ("int8", "uint16", "int16", "uint32", "int32") else "float32"
    # Pixels that fill most of a usual range keep it, so that a model can be fed them as they are.
    fills = usual_range and _share_of(usual_range, found) >= 0.5
    return PixelRule(shape, usual_range if fills else found, own)


def _share_of(whole: Range, part: Range) -> float:
    """Return the share of `whole` that `part` spans, or 0 if it does not lie within `whole`."""
    low, high = (np.array(part) - whole[0]) / (whole[1] - whole[0])
    return high - low if low > -0.002 and high < 1.002 else 0


def _traits(image: Decoded) -> Traits:
    pixels = image.pixels
    step = 1 + max(pixels.shape[:2]) // LARGEST_OWN_SIZE
    if pixels.shape[2] == 4 and image.may_have_alpha and is_transparency(pixels[::step, ::step, 3]):
        pixels = pixels[..., :3]
    some = pixels[::step, ::step]
    values = np.sort(some[np.isfinite(some)]) if pixels.dtype != "uint8" else np.empty(0)
    pixel_range = _image_range(pixels, values) if len(values) else None
    return Traits(pixels.shape[:2], pixels.shape[2], pixels.dtype.name, values, pixel_range)


def _image_range(pixels: np.ndarray, values: np.ndarray) -> Range:
    """An image's range without lone extreme pixels or a marker of missing data, such as -9999."""
    levels = np.unique(values).astype(float)
    if len(levels) > 8 and levels[1] - levels[0] > levels[-2] - levels[1]:
        values = values[values > levels[0]]
    dropped = min(3 + len(values) // 1000, len(values) // 8)
    low, high = float(values[dropped]), float(values[-1 - dropped])
    # A spot of 2×2 pixels is content, however small a share of the image it is.
    corners = [pixels[1:, 1:], pixels[1:, :-1], pixels[:-1, 1:], pixels[:-1, :-1]]
    spots = functools.reduce(np.minimum, corners)
    high = float(spots[np.isfinite(spots)].astype(float).max(initial=high))
    return (low, high) if high > low else (float(values[0]), float(values[-1]))


def _range_of_all(ranges: list[Range]) -> Range:
    """Leave out the one most extreme image at each end."""
    lows, highs = np.sort(ranges, axis=0).T
    dropped = int(len(ranges) > 4)
    low, high = float(lows[dropped]), float(highs[-1 - dropped])
    return low, high if high > low else max(float(highs[-1]), low + 1)


def _has_eight_bits(images: list[np.ndarray], whole: Range, dtype: str) -> bool:
    """Whether these are 8-bit pixels that were only rescaled, or held in a wider type."""
    levels = ((x.astype("float32") - whole[0]) * (255 / (whole[1] - whole[0])) for x in images)
    error = 0.07 if dtype == "float16" else 1e-3
    return "int16" not in dtype and all(np.abs(x - np.rint(x)).max() < error for x in levels)


def _commonest[Value: Hashable](values: list[Value]) -> Value:
    return collections.Counter(values).most_common(1)[0][0]


def _sides(size: Size, own: set[tuple[int, ...]]) -> tuple[int, int]:
    if size is None:
        shared = own.pop() if len(own) == 1 else None
        is_small = shared and max(shared) <= LARGEST_OWN_SIZE
        return (shared[0], shared[1]) if shared and is_small else (DEFAULT_SIZE, DEFAULT_SIZE)
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    for side in sides:
        check_integer("image_size", side, minimum=1)
    if len(sides) != 2 or max(sides) > LARGEST_SIZE:
        raise ValueError(
            f"`image_size` must be a side or (height, width), of at most {LARGEST_SIZE}. "
            f"Received: image_size={size!r}"
        )
    return sides[0], sides[1]
