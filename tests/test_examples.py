"""The examples that end in a picture, at their smallest. The others have tests by their topic."""

import re
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from benchmarks.dense import best_rate
from examples.dense.networks import LargeDepthwise

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("line", "picture", "printed"),
    [
        ("layer_pictures.py a.png", "a.png", r"\A\Z"),
        ("fbr_pictures.py . --epochs 1", "fbr_kernels_with.png", "with FBR\n.*distance"),
        ("editing.py a.png", "a.png", r"within 0\.00\d of 255"),
        ("generator.py a.png --epochs 1 --seeds 1 --rates 0.01", "a.png", r"GIS.*PSNR \d"),
        ("volumes.py a.png --epochs 1", "a.png", r"accuracy: [4-9]\d"),
        ("fine_tune.py a.png --epochs 2", "a.png", r"regularize: validation accuracy \d"),
    ],
    ids=lambda value: value.partition(".py")[0] if ".py" in value else "",
)
@pytest.mark.slow
def test_example_draws_its_picture(line, picture, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", line.split())
    runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out)
    with Image.open(picture) as image:
        assert np.asarray(image).std() > 10


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("normals", r"ending in GIS: 5,136 weights, RMSE \d"),
        ("completion", r"ending in Reconstruct: 5,444 weights, RMSE 0\.\d"),
        ("saliency .", r"with GID: 98,433 weights, IoU % \d"),
    ],
    ids=["normals", "completion", "saliency"],
)
@pytest.mark.slow
def test_dense_example_draws_its_picture(line, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder, suffix in {"images": "jpg", "masks": "png"}.items():
        Path(folder).mkdir()
        for number in range(5):
            Image.radial_gradient("L").save(f"{folder}/{number}.{suffix}")
    monkeypatch.setattr(sys, "argv", [*line.split(), "a.png", "--steps", "1"])
    runpy.run_path(str(EXAMPLES / "dense" / f"{sys.argv[0]}.py"), run_name="__main__")
    assert re.search(printed, capsys.readouterr().out)
    with Image.open("a.png") as image:
        assert np.asarray(image).std() > 10


def test_the_large_depthwise_rival_is_a_depthwise_convolution():
    x = np.random.default_rng(0).normal(size=(2, 9, 9, 3)).astype("float32")
    layer = LargeDepthwise(5, padding="same")
    np.testing.assert_allclose(layer(x), keras.layers.DepthwiseConv2D.call(layer, x), atol=1e-5)


def test_the_dense_benchmark_climbs_to_the_best_rate():
    def run(name, sign):
        return lambda rate: {"validation": {name: sign * abs(np.log(rate / 0.027))}}

    assert best_rate(run("RMSE", 1), 0.001) == pytest.approx(0.027)
    assert best_rate(run("IoU %", -1), 0.243) == pytest.approx(0.027)
