"""The manual's Python blocks and links, and the docstrings' examples. `compare` has its own."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_fbr

ROOT = Path(__file__).parents[1]
MODULES = [module.name for module in pkgutil.walk_packages(keras_fbr.__path__, "keras_fbr.")]
PAGES = ["prior", "fbr", "layers", "reconstruct", "dense"]


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "CHANGELOG.md",
        *(f"docs/{name}.md" for name in PAGES),
        pytest.param("docs/serving.md", marks=pytest.mark.slow),
    ],
)
def test_python_blocks_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["model"].built


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https:)(.*?)\)", page.read_text("utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_docstring_examples_hold():
    names = {"keras": keras, "keras_fbr": keras_fbr, "np": np}
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in MODULES]
    assert sum(result.attempted for result in results) > 30
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("name", ["", ".banks", ".models", ".plots", ".poisson", ".experiments"])
def test_every_public_name_has_an_example_and_a_signature(name):
    module = importlib.import_module(f"keras_fbr{name}")
    public = [getattr(module, name) for name in module.__all__]
    assert [x for x in public if callable(x) and "Example:" not in x.__doc__] == []
    assert all(inspect.signature(x) for x in public if callable(x))
