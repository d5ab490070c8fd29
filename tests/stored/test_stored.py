"""Models that a release saved must open unchanged in every later one."""

import inspect
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_fbr
from tests.support import assert_close

MODELS = sorted(Path(__file__).parent.glob("*/*.keras"))


@pytest.mark.core
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_outputs_penalties_and_optimizer_are_as_saved(path):
    model, expected = keras.saving.load_model(path), np.load(path.with_suffix(".npz"))
    assert_close(model(expected["x"]), expected["y"])
    np.testing.assert_allclose([float(x) for x in model.losses], expected["penalties"], rtol=1e-4)
    assert int(model.optimizer.iterations) == 1


def test_every_class_that_can_be_saved_is_stored():
    configs = "".join(zipfile.ZipFile(path).read("config.json").decode() for path in MODELS)
    public = [name for name in keras_fbr.__all__ if inspect.isclass(getattr(keras_fbr, name))]
    saved = {name for name in public if hasattr(getattr(keras_fbr, name), "get_config")}
    registered = {name for name in keras.saving.get_custom_objects() if "keras_fbr>" in name}
    assert {f"keras_fbr>{name}" for name in saved} <= registered
    assert [name for name in registered if f'"{name}"' not in configs] == []
