import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from benchmarks.data import load
from keras_fbr.data import load_data
from keras_fbr.experiments import Recipe
from keras_fbr.experiments.sample import EUROSAT, FASHION
from keras_fbr.runs.batches import Batches


@pytest.mark.parametrize(
    "convert",
    [
        lambda x, y: {"x": x[..., None], "y": y[:, None]},
        lambda x, y: {"x": x[:, None], "y": y},
        lambda x, y: {"x": x / 127.5 - 1, "y": y, "x_test": x[:3]},
        lambda x, y: {"x": x / 255, "y": np.eye(2)[y]},
        lambda x, y: {"X_train": x.astype("float32"), "Y_train": y.astype(float)},
        lambda x, y: {"images": (x / 255).astype("float16"), "labels": 2 * y - 1},
        lambda x, y: {"train_images": np.asfortranarray(x), "train_labels": np.array([*"ab"])[y]},
    ],
)
def test_every_form_gives_the_same_data(stripes, convert):
    np.savez_compressed("data.npz", **convert(**stripes))
    assert load_data("data.npz").digest == load_data(stripes).digest


def test_splits_may_differ_in_their_scale(stripes):
    x, y = stripes.values()
    labels = {"y_train": y[:40], "y_test": y[40:]}
    clean = load_data({"x_train": x[:40], "x_test": x[40:]} | labels)
    for train, test in [(x / 255, x * 1.0), (x * 1.0, x / 255), (x, x / 255), (x / 255, x)]:
        assert (
            load_data({"x_train": train[:40], "x_test": test[40:]} | labels).digest == clean.digest
        )


def test_one_hot_pixel_does_not_change_a_splits_scale(stripes):
    x, y = stripes["x"] / 255, stripes["y"]
    x[0, 0, 0] = 50
    data = load_data({"x_train": x[:40], "y_train": y[:40], "x_test": x[40:], "y_test": y[40:]})
    np.testing.assert_allclose(data.test.pixels[:][..., 0], x[40:], atol=1e-6)


def test_floats_that_fill_0_to_1_stay_as_they_are():
    images = np.random.default_rng(0).uniform(0.1, 0.9, (10, 4, 4, 1)).astype("float32")
    data = load_data({"x": images, "y": np.arange(10) % 2})
    assert set(map(bytes, data.train.batch(slice(None))[0])) < set(map(bytes, images))


def test_splits_are_disjoint_and_keep_their_labels(stripes):
    data = load_data(stripes)
    splits = (data.train, data.validation, data.test)
    found = [(x.tobytes(), y) for s in splits for x, y in zip(s.images, s.labels, strict=True)]
    assert sorted(found) == sorted(zip(map(bytes, stripes["x"]), stripes["y"], strict=True))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x, y: {"arr_0": x, "arr_1": y}, "Found: arr_0, arr_1"),
        (lambda x, y: {"x": x, "y": y, "x_val": x}, "need labels `y_val`"),
        (lambda x, y: {"x": x * np.nan, "y": y}, "span nan..nan"),
        (lambda x, y: {"x": x[:, 0], "y": y}, r"`x` must have shape.*\(60, 12\)"),
        (lambda x, y: {"x": x, "y": y[1:]}, r"shape \(60,\)"),
        (lambda x, y: {"x": x, "y": y / 2}, "whole numbers"),
        (lambda x, y: {"x": x, "y": np.ones((60, 2))}, "not one-hot"),
        (lambda x, y: {"x": x, "y": 0 * y}, "two or more classes"),
        (lambda x, y: {"x": x, "y": y, "x_test": x, "y_test": y}, "once copies of held-out"),
        (lambda x, y: {"x": x, "y": y.astype(object)}, "no pickle"),
    ],
)
def test_bad_arrays_are_named(stripes, convert, message):
    np.savez("data.npz", **convert(**stripes))
    with pytest.raises(ValueError, match=message):
        load_data("data.npz")


def test_a_file_that_is_no_npz_is_named():
    Path("data.npz").write_text("text")
    with pytest.raises(ValueError, match="'data.npz' must be a folder, a zip"):
        load_data("data.npz")


def test_images_are_never_all_in_memory():
    images = np.random.default_rng(0).integers(256, size=(2000, 64, 64, 3), dtype="uint8")
    np.savez("data.npz", x=images, y=np.arange(2000) % 2)
    tracemalloc.start()
    Batches(load_data("data.npz").train, Recipe(batch_size=8), seed=0)[0]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < images.nbytes / 5


@pytest.mark.parametrize(
    ("sample", "sizes", "credit"),
    [(EUROSAT, (500, 150, 600), "Helber"), (FASHION, (1000, 500, 2000), "Zalando")],
)
def test_the_samples_are_small_and_credited(sample, sizes, credit):
    data = load_data(sample)
    assert (len(data.train), len(data.validation), len(data.test)) == sizes
    assert sample.stat().st_size < 3e6
    assert credit in sample.with_suffix(".txt").read_text("utf-8")


def test_fewer_classes_keep_their_own_images():
    labels = np.arange(60) % 6
    images = np.stack([np.full((2, 2), 10 + label) for label in labels])
    images[:, 0, 0] = np.arange(60)
    data = load({"x": images, "y": labels}, most_classes=3)
    assert data.class_names == ["0", "2", "4"]
    for split in (data.train, data.validation, data.test):
        np.testing.assert_array_equal(split.images[:, 1, 1, 0], 10 + 2 * split.labels)


def test_pickled_arrays_are_named_if_needed_and_otherwise_ignored(stripes):
    np.savez("extra.npz", **stripes, notes={"camera": 3})
    assert load_data("extra.npz").digest == load_data(stripes).digest
    np.savez("names.npz", x=stripes["x"], y=stripes["y"].astype(str).astype(object))
    with pytest.raises(ValueError, match=r"`y` .* `\.astype\(str\)`"):
        load_data("names.npz")


def test_names_saved_as_utf8_bytes_are_text(stripes):
    names = np.char.encode(["café", "thé"], "utf-8")
    for labels in ({"class_names": names}, {"y": names[stripes["y"]]}):
        assert load_data(stripes | labels).class_names == ["café", "thé"]
