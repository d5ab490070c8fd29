"""The real `tfds.load`, with MNIST's address moved to this machine."""

import functools
import gzip
import http.server
import runpy
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core import constants
from tensorflow_datasets.image_classification import mnist

from keras_fbr.cli import main
from keras_fbr.data import load_data
from keras_fbr.data.tfds import RETRY_LOG

RNG = np.random.default_rng(0)
IMAGES = {
    prefix: RNG.integers(256, size=(count, 28, 28), dtype="uint8")
    for prefix, count in [("train", 50), ("t10k", 20)]
}


@pytest.fixture(autouse=True)
def closed_port(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "DATA_DIR", str(tmp_path / "tfds"))  # Read once, at import.
    monkeypatch.setattr(RETRY_LOG, "filters", [])  # A failed download leaves one.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(mnist.MNIST, "URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        yield


@pytest.fixture
def server(closed_port, tmp_path, monkeypatch):
    for prefix, images in IMAGES.items():
        labels = np.arange(len(images), dtype="uint8") % 10
        for name, header, array in [("images-idx3", 16, images), ("labels-idx1", 8, labels)]:
            content = gzip.compress(bytes(header) + array.tobytes())
            Path(f"{prefix}-{name}-ubyte.gz").write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(mnist.MNIST, "URL", f"http://127.0.0.1:{httpd.server_port}/")
        monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 50)
        monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 20)
        yield
        httpd.shutdown()


@pytest.mark.usefixtures("server")
def test_images_keep_their_labels_and_splits():
    data = load_data("mnist", images_per_class=3)
    assert (data.input_shape, len(data.train), len(data.test)) == ((28, 28, 1), 30, 20)
    for split, prefix in [(data.train, "train"), (data.validation, "train"), (data.test, "t10k")]:
        truth = {image.tobytes(): index % 10 for index, image in enumerate(IMAGES[prefix])}
        assert [truth[image.tobytes()] for image in split.images] == split.labels.tolist()
    assert not RETRY_LOG.filters


@pytest.mark.usefixtures("server")
def test_demo_trains_draws_exports_and_serves(capsys):
    Path("keras-fbr-demo").mkdir()
    assert main(["demo", "--data", "mnist", "--epochs", "1", "--seeds", "1"]) == 0
    printed = capsys.readouterr().out
    assert "40 images to train on" in printed
    assert "of 20 test images right" in printed
    assert float(printed.split("by at most ")[1].split(".\n")[0]) < 1e-4
    assert Path("keras-fbr-demo-2/demo.png").exists()
    assert Path("keras-fbr-demo-2/served/saved_model.pb").exists()
    assert not list(Path("keras-fbr-demo").iterdir())


@pytest.mark.usefixtures("server")
def test_quick_start_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "kernels.png", "--epochs", "1"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tfds_quick_start.py"))
    assert "val_data_loss" in capsys.readouterr().out
    assert Path("kernels.png").stat().st_size > 1000


def test_no_network_ends_in_one_line_and_soon(capsys):
    start = time.monotonic()
    assert main(["compare", "mnist"]) == 1
    assert time.monotonic() - start < 30  # TFDS alone would retry for 200 s.
    message = capsys.readouterr().err.splitlines()[-1]
    assert message.startswith("keras-fbr: Could not download the TFDS data set 'mnist' (")


class Awkward(tfds.core.GeneratorBasedBuilder):
    """Deep images, a class that never occurs, and a test image without a label."""

    VERSION = tfds.core.Version("1.0.0")
    dtype, keys = np.uint16, None

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=(4, 4, 1), dtype=self.dtype),
            "label": tfds.features.ClassLabel(names=["never", "low", "high"]),
            "coarse": tfds.features.ClassLabel(num_classes=1),
        }
        features = tfds.features.FeaturesDict(features)
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=self.keys)

    def _split_generators(self, _):
        return {"train": self._generate_examples(0), "test": self._generate_examples(1)}

    def _generate_examples(self, hidden):
        for number in range(10):
            image = 1000 + 100 * (number % 2) + RNG.integers(50, size=(4, 4, 1))
            label = -1 if number < hidden else 1 + number % 2
            yield number, {"image": image.astype(self.dtype), "label": label, "coarse": 0}


@pytest.mark.parametrize(
    ("dtype", "keys", "file_format"),
    [
        (np.uint16, None, "tfrecord"),
        (np.float32, ("image", "label", "coarse"), "tfrecord"),
        (np.float32, None, "array_record"),
    ],
)
def test_awkward_data_sets(dtype, keys, file_format, monkeypatch):
    monkeypatch.setattr(Awkward, "dtype", dtype)
    monkeypatch.setattr(Awkward, "keys", keys)
    Awkward(file_format=file_format).download_and_prepare()
    data = load_data("awkward")
    assert (data.class_names, len(data.test)) == (["low", "high"], 9)
    assert data.rule.range == pytest.approx((1000, 1150), abs=15)
    np.testing.assert_array_equal(data.test.images.mean((1, 2, 3)) > 0.5, data.test.labels)


def test_an_unknown_version_ends_in_one_line():
    with pytest.raises(ValueError, match="^TFDS cannot .*'mnist:9.9.9'[^\n]*$"):
        load_data("mnist:9.9.9")


@pytest.mark.parametrize("name", ["no_such_set", "photos/cats", "missing.npz", "./mnist"])
def test_unknown_names_are_named(name):
    with pytest.raises(ValueError, match=f"There is no folder.*'{name}'"):
        load_data(name)
