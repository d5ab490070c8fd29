"""The manual's Python blocks and the docstrings' examples. `compare` has its own."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_fbr

ROOT = Path(__file__).parents[1]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(keras_fbr.__path__, "keras_fbr.")
    if ".experiments" not in module.name
]


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/fbr.md", "docs/layers.md"])
def test_python_blocks_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["model"].built


def test_docstring_examples_hold():
    names = {"keras": keras, "keras_fbr": keras_fbr, "np": np}
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in MODULES]
    assert sum(result.attempted for result in results) > 30
    assert not any(result.failed for result in results)


def test_layer_pictures_are_drawn(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", "layers.png"])
    runpy.run_path(str(ROOT / "examples/layer_pictures.py"))
    assert Path("layers.png").stat().st_size > 100_000
