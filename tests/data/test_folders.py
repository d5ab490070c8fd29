import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_fbr.data import load_data
from tests.data.cases import by_name, make_folder, sizes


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
    Image.new("RGB", (24, 16)).save("data/a/wide.png")
    assert load_data("data").input_shape == (64, 64, 3)
    data = load_data("data", image_size=(6, 10), channels=1, images_per_class=2)
    assert data.train.images.shape == (4, 6, 10, 1)


@pytest.mark.parametrize(
    ("held_out", "expected"),
    [({"Test": 3}, (16, 4, 6)), ({"val": 3}, (16, 4, 6)), ({"valid": 2, "test": 3}, (20, 4, 6))],
)
def test_split_folders_are_respected(held_out, expected):
    make_folder("data/train", {"a": 10, "é": 10})
    for name, count in held_out.items():
        make_folder(f"data/{name}", {"a": count, unicodedata.normalize("NFD", "é"): count})
    data = load_data("data")
    assert sizes(data) == expected


def test_copies_of_test_images_are_not_trained_on():
    make_folder("data/train", {"a": 10, "b": 10})
    make_folder("data/test", {"a": 2, "b": 2})
    Path("data/train/a/0 copy.png").write_bytes(Path("data/test/a/0.png").read_bytes())
    data = load_data("data")
    assert (len(data.train) + len(data.validation), len(data.test)) == (20, 4)
    assert data.notes == ["Left out exact copies of held-out images: 1."]


def test_many_corrupt_images_are_refused_and_named():
    make_folder("data", {"a": 5, "b": 5})
    Path("data/a/cut.png").write_bytes(Path("data/a/0.png").read_bytes()[:-60])
    Path("data/b/empty.jpg").touch()
    Path("data/b/phone.HEIC").write_text("unreadable")
    with pytest.raises(ValueError, match="Cannot read") as error:
        load_data("data")
    assert all(name in str(error.value) for name in ("cut.png", "empty.jpg", "phone.HEIC"))


def test_a_few_corrupt_images_are_left_out_and_named():
    make_folder("data", {"a": 30, "b": 30})
    Path("data/a/cut.png").write_bytes(Path("data/a/0.png").read_bytes()[:-60])
    Path("data/b/gone.png").symlink_to("nowhere")
    data = load_data("data")
    assert sum(sizes(data)) == 60
    assert all(name in data.notes[0] for name in ("cut.png", "gone.png"))


def both(*patterns, count=5):
    return {pattern.format(name): count for pattern in patterns for name in ("cat", "dog")}


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"a": 5, "hollow": 0}, "no labelled training images.*: a"),
        ({"a": 2, "b": 2}, "too few images"),
        (both("set1/{}", "set2/{}"), "could be classes, or splits.*folder named `train`"),
        (both("{}") | {"test": 5}, "could be classes, or splits"),
        (both("train/{}", "bus/{}x"), "could be classes, or splits"),
        (both("train_a/{}", "train_b/{}", "test/{}"), "name the same split"),
        ({"train": 5, "test1": 5}, "no labelled training images.*test1, train"),
        ({"train_images": 5, "test_images": 5}, "CSV file"),
    ],
)
def test_bad_layouts_are_named(counts, message):
    make_folder("data", counts)
    with pytest.raises(ValueError, match=message):
        load_data("data")


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (both("train/train/{}", "test/test/{}"), (8, 2, 10)),
        (both("archive/train/images/{}", "archive/test/images/{}"), (8, 2, 10)),
        (
            both("seg_train/seg_train/{}", "seg_test/seg_test/{}") | {"seg_pred/seg_pred": 7},
            (8, 2, 10),
        ),
        (both("train_images/{}", "test_images/{}"), (8, 2, 10)),
        (both("TrainingSet/{}", "ValidationSet/{}", "test_set/{}"), (10, 10, 10)),
        (both("train/{}") | {"test1": 7}, (6, 2, 2)),
        (both("train/{}") | {"test/unknown": 7}, (6, 2, 2)),
        (both("train/{}") | {"test/Dog": 7}, (8, 2, 7)),
        (both("train/{}", "test/{}") | {"test/bird": 7}, (8, 2, 10)),
        (both("images/{}") | {"test": 7}, (6, 2, 2)),
        (both("train/{}", "train/backup/{}", "test/{}"), (8, 2, 10)),
        (both("{}", "data/{}"), (6, 2, 2)),
        (both("train/{}", "test/{}", "data/train/{}", "data/test/{}"), (8, 2, 10)),
        (both("{}/2023", "{}/2024-05"), (12, 4, 4)),
        (both("train/{}/indoors", "train/{}/outdoors"), (12, 4, 4)),
        ({"cat": 1, "dog": 5}, (4, 1, 1)),
        ({"cat": 2, "dog": 5}, (4, 1, 2)),
    ],
)
def test_layouts_as_people_have_them(counts, expected):
    make_folder("data", counts)
    data = load_data("data")
    assert (data.class_names, sizes(data)) == (["cat", "dog"], expected)
    assert all(f"/{name}/" in path.lower() for path, (_, name) in by_name(data).items())
    assert bool(data.notes) == (sum(expected) < sum(counts.values()))


@pytest.mark.parametrize("names", [["negative_test", "positive_test"], ["train/bus", "train/test"]])
def test_classes_may_be_named_like_splits(names):
    make_folder("data", dict.fromkeys(names, 5))
    assert load_data("data").class_names == [Path(name).name for name in names]


def test_numbered_subfolders_do_not_make_a_class_a_copy():
    make_folder("data/train", {f"{name}/{part}": 3 for name in range(6) for part in (0, 1)})
    assert load_data("data").class_names == list("012345")


def test_a_class_of_one_image_and_its_copy_is_left_out():
    make_folder("data", {"a": 5, "b": 5, "rare": 1})
    shutil.copy("data/rare/0.png", "data/rare/1.png")
    data = load_data("data")
    assert (data.class_names, data.notes[0][-5:]) == (["a", "b"], "rare.")


def test_files_without_extensions_are_judged_by_their_content():
    make_folder("data", {"a": 5, "b": 5})
    clean = load_data("data")
    for path in list(Path("data").glob("*/*")):
        path.rename(path.with_suffix("" if path.parent.name == "a" else ".001"))
    Path("data/a/README").write_text("mine")
    Path("data/a/up").symlink_to("..")
    data = load_data("data")
    assert (data.digest, len(data.notes)) == (clean.digest, 1)


def test_a_zip_gives_the_data_of_its_folder():
    make_folder("data", {"café": 6, "tea": 7})
    shutil.make_archive("photos", "zip", base_dir="data")
    with zipfile.ZipFile("photos.zip", "a") as archive:
        archive.writestr("__MACOSX/data/tea/._0.png", "clutter")
    data, clean = load_data("photos.zip"), load_data("data")
    assert (data.digest, data.class_names, data.notes) == (clean.digest, clean.class_names, [])
    assert data.test.names == [f"photos.zip/{name}" for name in clean.test.names]
