"""Choose the rule for reading a data set from a sample of its training images."""

import collections
import contextlib
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.data.decoding import MOST_BANDS, ImageLike, decode
from keras_fbr.data.pixels import PixelRule, Range, is_transparency

Size = int | tuple[int, int] | None
Value = TypeVar("Value", bound=Hashable)

DEFAULT_SIZE, LARGEST_OWN_SIZE, LARGEST_SIZE = 64, 128, 4096
USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))


class Traits(NamedTuple):
    """Of one image. `values` is a sorted sample of its finite pixels, if it is deep."""

    size: tuple[int, ...]
    bands: int
    dtype: str
    values: np.ndarray


def choose_rule(
    images: Iterable[ImageLike], size: Size, channels: int | None, usual: int, eight_bit: bool
) -> PixelRule:
    """`usual` is the channels of a grey or colour image. `eight_bit` rounds deep pixels."""
    if channels is not None:
        check_choice("channels", channels, range(1, MOST_BANDS + 1))
    sample = []
    for image in images:
        with contextlib.suppress(ValueError, OSError):  # Loading names all of these together.
            sample.append(_traits(decode(image, LARGEST_OWN_SIZE, keep_alpha=True)))
    bands = _commonest([x.bands for x in sample] or [usual])
    shape = (
        *_sides(size, {x.size for x in sample}),
        channels or (usual if bands in (1, 3) else bands),
    )
    dtype = _commonest([x.dtype for x in sample] or ["uint8"])
    deep = [x.values for x in sample if len(x.values)]
    if dtype == "uint8" or not deep:
        return PixelRule(shape)
    found = _robust_range(deep)
    usual_range = next((x for x in USUAL_RANGES if _share_of(x, found)), None)
    if usual_range and (eight_bit or _has_eight_bits(deep, usual_range, dtype)):
        return PixelRule(shape, usual_range)
    own = dtype if dtype in ("int8", "uint16", "int16", "uint32", "int32") else "float32"
    # Pixels that fill most of a usual range keep it, so that a model can be fed them as they are.
    fills = usual_range and _share_of(usual_range, found) >= 0.5
    return PixelRule(shape, usual_range if fills else found, own)


def _share_of(whole: Range, part: Range) -> float:
    """Return 0 if `part` does not lie within `whole`."""
    low, high = (np.array(part) - whole[0]) / (whole[1] - whole[0])
    return high - low if low > -0.002 and high < 1.002 else 0


def _traits(pixels: np.ndarray) -> Traits:
    height, width, bands = pixels.shape
    step = 1 + max(height, width) // LARGEST_OWN_SIZE
    some = pixels[::step, ::step]
    if bands == 4 and is_transparency(some[..., 3]):
        some = some[..., :3]
    values = np.sort(some[np.isfinite(some)]) if pixels.dtype != "uint8" else np.empty(0)
    return Traits((height, width), some.shape[2], pixels.dtype.name, values)


def _robust_range(images: list[np.ndarray]) -> Range:
    """Drop each image's most extreme pixels, and then the most extreme images."""
    dropped = [min(3 + len(values) // 1000, len(values) // 8) for values in images]
    ends = np.array([x[[n, -1 - n]] for x, n in zip(images, dropped, strict=True)], float)
    low, high = (
        np.quantile(ends[:, 0], 0.02, method="higher"),
        np.quantile(ends[:, 1], 0.98, method="lower"),
    )
    if low >= high:  # A few spots on a flat ground are the content.
        low, high = min(x[0] for x in images), max(x[-1] for x in images)
    return float(low), float(high) if high > low else float(low) + 1


def _has_eight_bits(images: list[np.ndarray], whole: Range, dtype: str) -> bool:
    """Whether these are 8-bit pixels that were only rescaled, or held in a wider type."""
    levels = ((x.astype("float32") - whole[0]) * (255 / (whole[1] - whole[0])) for x in images)
    error = 0.07 if dtype == "float16" else 1e-3
    return "int16" not in dtype and all(np.abs(x - np.rint(x)).max() < error for x in levels)


def _commonest(values: list[Value]) -> Value:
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
