"""Keras picks its backend at import, so the other backends get a process each."""

import importlib.util
import os
from pathlib import Path

import pytest

from tests.support import run_python


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_core_passes_on(backend):
    if backend == "torch" and importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    printed = run_python(
        *("-m", "pytest", "-q", "-m", "core", "-p", "no:cacheprovider"),
        cwd=Path(__file__).parents[1],
        # Compiling takes JAX far longer than running these small cases.
        env={**os.environ, "KERAS_BACKEND": backend, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"},
        timeout=500,
    )
    assert " passed" in printed
