"""Keras picks its backend at import, so the other backends get a process each."""

import os
import re
from pathlib import Path

import pytest

from tests.support import run_python

TESTS = Path(__file__).parent
# Collecting the others would import TensorFlow's converters and data sets for nothing.
CORE_FILES = {x for x in TESTS.rglob("test_*.py") if re.search(r"mark\.core", x.read_text("utf-8"))}


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_core_passes_on(backend):
    printed = run_python(
        *["-m", "pytest", "-q", "-m", "core", "-p", "no:cacheprovider"],
        *sorted(CORE_FILES),
        cwd=TESTS.parent,
        # Compiling takes JAX far longer than running these small cases.
        env={**os.environ, "KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        timeout=500,
    )
    assert " passed" in printed
