import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from keras_fbr.data import load_data
from keras_fbr.experiments import read_image
from tests.data.cases import by_name, make_folder

RAMP = np.add.outer(6 * np.arange(16), 5 * np.arange(24)).astype("uint8")
COLOUR = np.stack([RAMP, RAMP[::-1], 255 - RAMP], axis=-1)
GREY = np.stack([RAMP] * 3, axis=-1)


def with_inverted_palette(indices):
    picture = Image.fromarray(indices)
    picture.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    return picture


def rotated_exif():
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to view.
    return exif


@pytest.mark.parametrize(
    ("picture", "options", "expected", "tolerance"),
    [
        (Image.fromarray(COLOUR), {"format": "PNG"}, COLOUR, 0),
        (Image.fromarray(COLOUR), {"format": "WEBP", "lossless": True}, COLOUR, 0),
        (Image.fromarray(RAMP), {"format": "PNG"}, GREY, 0),
        (Image.fromarray(COLOUR).convert("RGBA"), {"format": "PNG"}, COLOUR, 0),
        (Image.new("RGBA", (24, 16), (9, 99, 0, 0)), {"format": "PNG"}, 255 + 0 * GREY, 0),
        (Image.fromarray(COLOUR).convert("CMYK"), {"format": "JPEG", "quality": 99}, COLOUR, 4),
        (with_inverted_palette(RAMP), {"format": "PNG"}, 255 - GREY, 0),
        (Image.fromarray(RAMP.astype("uint16") * 257), {"format": "PNG"}, GREY, 0),
        (Image.fromarray(RAMP.astype(">u2") * 257), {"format": "TIFF"}, GREY, 0),
        (Image.fromarray(RAMP.astype("float32") / 255), {"format": "TIFF"}, GREY, 0),
        (
            Image.fromarray(np.rot90(COLOUR)),
            {"format": "JPEG", "quality": 99, "subsampling": 0, "exif": rotated_exif()},
            COLOUR,
            4,
        ),
        (Image.fromarray(GREY.repeat(60, 0).repeat(60, 1)), {"format": "JPEG"}, GREY, 3),
        (Image.fromarray(COLOUR.repeat(3, 0).repeat(2, 1)), {"format": "BMP"}, COLOUR, 3),
    ],
)
def test_every_encoding_named_jpg_gives_the_same_pixels(picture, options, expected, tolerance):
    picture.save("image.jpg", **options)
    pixels = read_image("image.jpg", (16, 24, 3))
    assert pixels.dtype == "float32"
    np.testing.assert_allclose(255 * pixels, expected, atol=tolerance + 1e-3)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_the_default_size_is_that_of_the_images_once_turned(kind):
    make_folder("data", {"a": 3, "b": 3})
    for path in Path("data").glob("*/*"):
        with Image.open(path) as picture:
            picture.resize((10, 20)).save(path, kind, exif=rotated_exif())
    assert load_data("data").input_shape == (10, 20, 3)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations_are_pillows(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOUR).save("image", kind, exif=exif)
    with Image.open("image") as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_allclose(255 * read_image("image", expected.shape), expected, atol=1e-3)


def test_a_malformed_tag_does_not_undo_the_rotation():
    # The resolution should be a fraction, and is text.
    tags = struct.pack("<HHI4sHHI4s", 0x0112, 3, 1, b"\6\0\0\0", 0x011A, 2, 4, b"abc\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    Image.fromarray(np.rot90(COLOUR)).save("a.jpg", quality=99, subsampling=0, exif=exif)
    np.testing.assert_allclose(255 * read_image("a.jpg", COLOUR.shape), COLOUR, atol=4)


def test_200_megapixels_are_read_and_far_more_are_refused():
    limit = Image.MAX_IMAGE_PIXELS
    Image.new("L", (16320, 12240), 51).save("phone.jpg")
    np.testing.assert_allclose(read_image("phone.jpg", (4, 4, 3)), 0.2, atol=0.01)
    with pytest.raises(ValueError, match="30000×30000, and the limit is 400,000,000"):
        read_image(b"P5 30000 30000 255 ", (4, 4, 3))
    assert limit == Image.MAX_IMAGE_PIXELS


def save_all(images, save):
    for number, image in enumerate(images):
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        save(f"data/{number % 2}/{number:02}.tif", image)


def read_all(data):
    found = by_name(data)
    return np.stack([found[name][0] for name in sorted(found, key=lambda x: Path(x).name)])


def save_png(path, image):
    Path(path).write_bytes(imagecodecs.png_encode(image))


def save_inverted(path, image):
    tifffile.imwrite(path, 65535 - image, photometric="miniswhite")


def save_compressed(path, image):
    tifffile.imwrite(path, image, compression="lzw", byteorder=">")


@pytest.mark.parametrize(
    ("dtype", "low", "span", "bands", "save"),
    [
        ("uint16", 30_000, 400, 1, save_png),
        ("uint16", 30_000, 400, 3, save_png),
        ("uint16", 0, 4095, 3, save_compressed),
        ("uint16", 7000, 400, 1, save_inverted),
        ("int16", -1000, 1400, 1, tifffile.imwrite),
        ("int32", 10**8, 400, 1, tifffile.imwrite),
        ("float32", 290, 0.5, 1, tifffile.imwrite),
    ],
)
def test_deep_images_keep_their_levels_despite_hot_pixels(dtype, low, span, bands, save):
    truth = np.random.default_rng(0).random((20, 16, 16, bands))
    images = (low + span * truth).astype(dtype)
    truth = (images.astype(float) - low) / span
    images[:, 0, 0] = low + 15 * span
    save_all(images.squeeze(), save)
    data = load_data("data", channels=bands)
    assert data.rule.dtype == dtype
    pixels, (start, end) = read_all(data), (np.array(data.rule.range) - low) / span
    assert (start, end) == pytest.approx((0, 1), abs=0.03)
    expected = ((truth - start) / (end - start)).clip(0, 1)
    np.testing.assert_allclose(pixels[:, 1:], expected[:, 1:], atol=1e-4)
    again = read_image("data/0/00.tif", data.input_shape, data.rule.range)
    np.testing.assert_array_equal(again, pixels[0])
    arrays = load_data({"x": images, "y": np.arange(20) % 2})
    assert arrays.rule == data.rule


def test_small_spots_are_content_and_a_marker_of_missing_data_is_not():
    images = np.random.default_rng(0).normal(300, 1, (40, 64, 64)).astype("float32")
    images[:, 0] = -3.4e38
    images[:5, 9:11, 9:11] += 50
    data = load_data({"x": images, "y": np.arange(40) < 5})
    assert data.rule.range == pytest.approx((297, 350), abs=2)


def test_a_sparse_last_page_is_not_transparency():
    images = np.random.default_rng(0).integers(256, size=(10, 8, 9, 4), dtype="uint8")
    images[..., 3] = 255 * (images[..., 3] > 200)
    save_all(images, save_pages)
    assert load_data("data").input_shape == (8, 9, 4)


def test_deep_colour_is_read_whole_or_refused():
    image = 30_000 + COLOUR.astype("uint16")
    encoded = imagecodecs.jpeg2k_encode(image, reversible=True)
    pixels = read_image(encoded, image.shape, (30_000, 30_255))
    np.testing.assert_allclose(255 * pixels, COLOUR, atol=1e-3)
    with pytest.raises(ValueError, match="PPM of 16-bit colour"):
        read_image(b"P6 24 16 65535 " + image.astype(">u2").tobytes(), image.shape)


def test_the_range_comes_from_the_training_images_alone():
    images = np.random.default_rng(0).integers(1000, 1400, (40, 8, 8), "uint16")
    train = {"x_train": images[:20], "y_train": np.arange(20) % 2, "y_test": np.arange(20) % 2}
    rules = [load_data(train | {"x_test": images[20:] + shift}).rule for shift in (0, 200)]
    assert rules[0] == rules[1]


def test_a_narrow_band_is_not_squeezed_into_8_bits():
    with pytest.raises(ValueError, match="no `pixel_range`"):
        read_image(30_000 + RAMP.astype("uint16"), (16, 24, 1))


def save_pages(path, image):
    first, *rest = (Image.fromarray(page) for page in np.moveaxis(image, 2, 0))
    first.save(path, save_all=True, append_images=[*rest, first.resize((2, 2))])


def save_planes(path, image):
    tifffile.imwrite(path, np.moveaxis(image, 2, 0), photometric="minisblack", planarconfig=2)


@pytest.mark.parametrize(
    ("bands", "save"),
    [(4, tifffile.imwrite), (4, save_png), (2, save_pages), (4, save_pages), (13, save_planes)],
)
def test_bands_and_pages_become_channels(bands, save):
    images = np.random.default_rng(0).integers(256, size=(10, 8, 9, bands), dtype="uint8")
    save_all(images, save)
    np.testing.assert_allclose(255 * read_all(load_data("data")), images, atol=1e-3)


@pytest.mark.parametrize("save", [tifffile.imwrite, save_png])
def test_real_transparency_is_laid_on_white(save):
    images = np.random.default_rng(0).integers(256, size=(10, 8, 9, 4), dtype="uint8")
    images[:, :3, :, 3], images[:, 4:, :, 3] = 0, 255
    save_all(images, save)
    alpha = images[..., 3:] / 255
    expected = np.rint(images[..., :3] * alpha + 255 * (1 - alpha))
    np.testing.assert_allclose(255 * read_all(load_data("data")), expected, atol=1e-3)


def test_a_stack_among_single_images_is_named():
    make_folder("data", {"a": 20, "b": 20})
    save_pages("data/a/stack.tif", np.zeros((8, 8, 5), "uint8"))
    assert "stack.tif' (it has 5 bands or pages, and not 3)" in load_data("data").notes[0]
