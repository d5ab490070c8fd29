"""The code that docs/compare.md and docs/train.md show or point to, at the smallest size."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from keras_fbr import experiments
from keras_fbr.classifier import network

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def photos(in_temporary_folder, stripes):
    for number, (image, label) in enumerate(zip(stripes["x"], stripes["y"], strict=True)):
        Path(f"photos/class {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/class {label}/{number}.jpg")


def test_python_blocks_run(monkeypatch, capsys):
    def briefly(*arguments, real=experiments.compare, **options):
        return real(*arguments, **options | {"epochs": 1, "seeds": 1, "trials": 1})

    monkeypatch.setattr(experiments, "compare", briefly)
    page = (ROOT / "docs/compare.md").read_text("utf-8")
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, {})
    assert re.search("^class [01]$", capsys.readouterr().out, re.MULTILINE)
    settings = json.loads(Path("dct/settings.json").read_text())
    assert settings["recipe"]["optimizer"]["name"] == "RMSprop"


def test_trains_python_blocks_run(monkeypatch, capsys):
    monkeypatch.setattr(network, "STAGES", ())
    page = (ROOT / "docs/train.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert re.search(r"tf.Tensor\(\[b'class [01]'\]", capsys.readouterr().out)


@pytest.mark.slow
def test_backbone_example_runs(monkeypatch):
    line = "example photos --arms l2 --image-size 32 --epochs 1 --seeds 1 --trials 1"
    monkeypatch.setattr(sys, "argv", line.split())
    names = runpy.run_path(str(ROOT / "examples/compare_backbone.py"))
    assert names["comparison"].best.name == "l2"
    assert Path("keras-fbr-compare-photos/best_model.keras").exists()
