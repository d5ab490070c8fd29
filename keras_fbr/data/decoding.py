"""Turn an image file into an upright array, at the file's own depth and with all its bands."""

import contextlib
import io
import os
import struct
import threading
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile

# A function stands for a file's bytes, so that an archive is read only as it is decoded.
ImageLike = str | os.PathLike[str] | bytes | np.ndarray | Callable[[], bytes]

# The formats are listed, because Pillow would also hand PostScript files to an interpreter.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_PIXELS, MOST_BANDS = 400_000_000, 32
# For each EXIF orientation: whether to reverse the rows and the columns, and then to transpose.
ORIENTATIONS = {
    2: (1, -1, False),
    3: (-1, -1, False),
    4: (-1, 1, False),
    5: (1, 1, True),
    6: (-1, 1, True),
    7: (-1, -1, True),
    8: (1, -1, True),
}
_limit_lock = threading.Lock()


class Decoded(NamedTuple):
    """`pixels` are `(height, width, bands)`. Some files say that a fourth band is not alpha."""

    pixels: np.ndarray
    may_have_alpha: bool = True


def decode(image: ImageLike, side: int, keep_alpha: bool = False) -> Decoded:
    """Decode an image that will be resized to `side`, or raise a `ValueError` that says why not.

    A large JPEG is decoded at a reduced size, of at least 4 × `side`. An image that its format
    marks as transparent is laid on white, unless `keep_alpha` is set.
    """
    if isinstance(image, np.ndarray):
        return Decoded(np.atleast_3d(image))
    content = image() if callable(image) else image
    with io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as file:
        try:
            return _read(file, side, keep_alpha)
        except Image.UnidentifiedImageError as error:
            raise ValueError("it is in no image format that we read") from error
        except Exception as error:  # Decoders raise every kind of error on a damaged file.
            raise ValueError(str(error) or type(error).__name__) from error


def _read(file: IO[bytes], side: int, keep_alpha: bool) -> Decoded:
    start = file.read(26)
    file.seek(0)
    if start.startswith(TIFF_STARTS) and (bands := _read_tiff(file)):
        return bands
    with _open(file) as picture:
        _check_size(picture.height, picture.width, 1)
        if (
            picture.mode in ("RGB", "RGBA")
            and (deep := _read_deep_colour(picture, file, start)) is not None
        ):
            return Decoded(_upright(deep, _orientation(picture)))
        picture.draft(None, (4 * side, 4 * side))
        picture.load()
        return Decoded(
            _upright(np.asarray(_as_grey_or_rgb(picture, keep_alpha)), _orientation(picture))
        )


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    rows, columns, transposed = ORIENTATIONS.get(orientation, (1, 1, False))
    pixels = np.atleast_3d(pixels)[::rows, ::columns]
    return pixels.swapaxes(0, 1) if transposed else pixels


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    """Open without Pillow's global limit, which is below a phone's 200 megapixels."""
    with _limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file, formats=FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _as_grey_or_rgb(picture: Image.Image, keep_alpha: bool) -> Image.Image:
    if picture.mode.startswith("I"):
        return picture.convert("I;16") if picture.format == "PPM" else picture
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if keep_alpha:
            return picture
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture if picture.mode in ("L", "RGB", "F") else picture.convert("RGB")


def _orientation(picture: Image.Image) -> int:
    # Only this tag is read, so that a malformed one elsewhere does no harm.
    with contextlib.suppress(SyntaxError, TypeError, ValueError, struct.error):
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _read_deep_colour(picture: ImageFile.ImageFile, file: IO[bytes], start: bytes) -> Any:
    """Return the pixels of a file of which Pillow would keep only the upper 8 bits, or `None`."""
    arguments = picture.tile[0].args if picture.format == "PPM" else None
    if isinstance(arguments, tuple) and arguments[-1] > 255:  # The file's largest value.
        raise ValueError("it is a PPM of 16-bit colour, which must be converted to PNG or TIFF")
    if picture.format != "JPEG2000" and not (picture.format == "PNG" and start[24] == 16):
        return None
    import imagecodecs

    file.seek(0)
    is_png = picture.format == "PNG"
    pixels = (imagecodecs.png_decode if is_png else imagecodecs.jpeg2k_decode)(file.read())
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels


def _read_tiff(file: IO[bytes]) -> Decoded | None:
    """Pages of one size become bands. Palettes, inks and the like are left to Pillow."""
    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        is_raw = page.photometric in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.RGB)
        is_grey_with_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
        same = [series for series in tiff.series if series.keyframe.shape == page.shape]
        has_pages = sum(series.size for series in same) > page.size
        if not is_raw or page.bitspersample < 8 or (is_grey_with_alpha and page.dtype == "uint8"):
            if has_pages:
                raise ValueError("it has several pages that are not plain grey or RGB")
            return None
        size = page.imagelength, page.imagewidth
        _check_size(*size, sum(series.size for series in same) // (size[0] * size[1]))
        parts = [np.moveaxis(s.asarray(), [*map(s.axes.index, "YX")], (0, 1)) for s in same]
        pixels = np.dstack([part.reshape(*size, -1) for part in parts])
        if page.photometric == kinds.MINISWHITE:
            pixels = 2**page.bitspersample - 1 - pixels if pixels.dtype.kind == "u" else -pixels
        upright = _upright(pixels, page.tags.valueof("Orientation", 1))
        return Decoded(upright, any(page.extrasamples) and not has_pages)


def _check_size(height: int, width: int, bands: int) -> None:
    if bands > MOST_BANDS:
        raise ValueError(f"it has {bands} bands or pages, and the limit is {MOST_BANDS}")
    if height * width * max(1, bands // 3) > MOST_PIXELS:
        raise ValueError(f"it is {width}×{height}, and the limit is {MOST_PIXELS:,} pixels")
