import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_fbr.experiments import read_image
from keras_fbr.experiments.data import load_data

RAMP = np.add.outer(6 * np.arange(16), 5 * np.arange(24)).astype("uint8")
COLOUR = np.stack([RAMP, RAMP[::-1], 255 - RAMP], axis=-1)
GREY = np.stack([RAMP] * 3, axis=-1)


def make_folder(root, counts):
    """Write noise images, whose red channel is 40 times the number of their folder."""
    rng = np.random.default_rng(list(str(root).encode()))
    for number, (name, count) in enumerate(counts.items()):
        Path(root, name).mkdir(parents=True)
        for index in range(count):
            pixels = rng.integers(256, size=(8, 8, 3), dtype="uint8")
            pixels[..., 0] = 40 * number
            Image.fromarray(pixels).save(Path(root, name, f"{index}.png"))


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


def test_clutter_and_odd_names_change_nothing():
    names = ["a $b$ [c]", "café", "train"]
    make_folder("data", dict(zip(names, (5, 30, 10), strict=True)))
    clean = load_data("data")
    for clutter in (".DS_Store", "café/._0.png", "café/Thumbs.db", "__MACOSX/café/0.png"):
        Path("data", clutter).parent.mkdir(parents=True, exist_ok=True)
        Path("data", clutter).write_text("clutter")
    make_folder("data", {".ipynb_checkpoints": 1, "café/.ipynb_checkpoints": 1, "keras-fbr-x": 1})
    Path("data/café/0.png").rename("data/café/0.PNG")
    Path("data/café/notes.txt").write_text("mine")

    data = load_data("data")
    assert (data.class_names, data.input_shape, data.digest) == (names, (8, 8, 3), clean.digest)
    assert "notes.txt" in data.notes[0]
    for split, counts in [("train", [3, 19, 6]), ("validation", [1, 5, 2]), ("test", [1, 6, 2])]:
        images, labels = getattr(data, split).images, getattr(data, split).labels
        assert np.bincount(labels).tolist() == counts
        np.testing.assert_array_equal(images[:, 0, 0, 0], 40 * labels)


def test_mixed_sizes_and_options():
    make_folder("data", {"a": 9, "b": 9})
    Image.fromarray(COLOUR).save("data/a/wide.png")
    assert load_data("data").input_shape == (64, 64, 3)
    data = load_data("data", image_size=(6, 10), channels=1, images_per_class=2)
    assert data.train.images.shape == (4, 6, 10, 1)


@pytest.mark.parametrize(
    ("held_out", "sizes"),
    [({"Test": 3}, (16, 4, 6)), ({"val": 3}, (16, 4, 6)), ({"valid": 2, "test": 3}, (20, 4, 6))],
)
def test_split_folders_are_respected(held_out, sizes):
    make_folder("data/train", {"a": 10, "é": 10})
    for name, count in held_out.items():
        make_folder(f"data/{name}", {"a": count, unicodedata.normalize("NFD", "é"): count})
    data = load_data("data")
    assert (len(data.train), len(data.validation), len(data.test)) == sizes


def test_copies_of_test_images_are_not_trained_on():
    make_folder("data/train", {"a": 10, "b": 10})
    make_folder("data/test", {"a": 2, "b": 2})
    Path("data/train/a/0 copy.png").write_bytes(Path("data/test/a/0.png").read_bytes())
    data = load_data("data")
    assert (len(data.train) + len(data.validation), len(data.test)) == (20, 4)
    assert data.notes == ["Left out exact copies of held-out images: 1."]


def test_all_corrupt_images_are_named():
    make_folder("data", {"a": 5, "b": 5})
    Path("data/a/cut.png").write_bytes(Path("data/a/0.png").read_bytes()[:-60])
    Path("data/b/empty.jpg").touch()
    Path("data/b/phone.HEIC").write_text("unreadable")
    with pytest.raises(ValueError, match="Cannot read") as error:
        load_data("data")
    assert all(name in str(error.value) for name in ("cut.png", "empty.jpg", "phone.HEIC"))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"a": 5, "hollow": 0}, "hollow' is empty"),
        ({"a": 5, "rare": 2}, "3 or more images.*rare"),
        ({"only": 5}, "two or more classes. Found: only"),
        (
            {"train/a": 3, "train/b": 3, "train/lost": 3, "test/a": 1, "test/b": 1},
            "no images in the test split: lost",
        ),
        ({"set1/a": 3, "set1/b": 3, "set2/a": 3, "set2/b": 3}, "look like splits"),
        ({f"seg_{s}/seg_{s}/{c}": 3 for s in ("train", "test") for c in "ab"}, "look like splits"),
        ({"train": 5, "test": 5}, "look like splits"),
    ],
)
def test_bad_layouts_are_named(counts, message):
    make_folder("data", counts)
    with pytest.raises(ValueError, match=message):
        load_data("data")


@pytest.mark.parametrize("layout", ["{0}/{0}", "{0}/images", "archive/{0}"])
def test_folders_left_by_unpacking_are_passed_through(layout):
    for split, count in {"train": 10, "test": 3}.items():
        make_folder(f"data/{layout.format(split)}", {"cat": count, "dog": count})
    data = load_data("data")
    assert (data.class_names, len(data.test)) == (["cat", "dog"], 6)


def test_twelve_bits_in_sixteen_are_refused_unless_other_images_fill_the_range():
    make_folder("data", {"a": 3, "b": 3})
    paths, rng = sorted(Path("data").glob("*/*")), np.random.default_rng(0)
    for path in paths:
        Image.fromarray(rng.integers(4096, size=(8, 8), dtype="uint16")).save(path)
    with pytest.raises(ValueError, match="nearly black"):
        load_data("data")
    Image.fromarray(rng.integers(65536, size=(8, 8), dtype="uint16")).save(paths[-1])
    assert load_data("data").class_names == ["a", "b"]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_the_default_size_is_that_of_the_images_once_turned(kind):
    make_folder("data", {"a": 3, "b": 3})
    for path in Path("data").glob("*/*"):
        with Image.open(path) as picture:
            picture.resize((10, 20)).save(path, kind, exif=rotated_exif())
    assert load_data("data").input_shape == (10, 20, 3)
