"""The main job: train with FBR and GID, save, load in a new process, resume and serve."""

import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_fbr import FBR, GID
from tests.support import run_python

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_train_save_resume_and_serve(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.random((16, 12, 12, 1), "float32"), np.arange(16) % 2
    own_bank = FBR(1e-3, bank=random.normal(size=(5, 3, 3)))
    model = keras.Sequential(
        [
            keras.Input((12, 12, 1)),
            keras.layers.Conv2D(8, 7, activation="relu", kernel_regularizer=FBR(1e-4, 1e-2)),
            GID(),
            keras.layers.Conv2D(4, 3, kernel_regularizer=own_bank),
            keras.layers.Flatten(),
            keras.layers.Dense(2),
        ]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(x, y, epochs=2, verbose=0)
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "served", verbose=False)
    saved = {"logits": model(x), "penalty": sum(model.losses)}
    model.fit(x, y, verbose=0)
    np.savez(tmp_path / "expected.npz", x=x, y=y, resumed=model(x), **saved)

    program = """
        import sys
        # Serving needs no package of ours, and loading neither plots nor data sets.
        sys.modules.update(keras_fbr=None, matplotlib=None, tensorflow_datasets=None)
        import numpy as np, tensorflow as tf
        served, expected = tf.saved_model.load("served"), np.load("expected.npz")
        for batch in (1, 7, 16):
            logits = served.serve(expected["x"][:batch])
            np.testing.assert_allclose(logits, expected["logits"][:batch], atol=1e-5)

        del sys.modules["keras_fbr"]
        import keras, keras_fbr
        model = keras.saving.load_model("m.keras")
        np.testing.assert_allclose(model(expected["x"]), expected["logits"], atol=1e-6)
        np.testing.assert_allclose(sum(model.losses), expected["penalty"], rtol=1e-6)
        model.fit(expected["x"], expected["y"], verbose=0)
        np.testing.assert_allclose(model(expected["x"]), expected["resumed"], atol=1e-5)
    """
    run_python("-c", textwrap.dedent(program), cwd=tmp_path)


@pytest.mark.slow
def test_mnist_example(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (120, 12, 12), "uint8")
    np.savez(tmp_path / "data.npz", x_train=images, y_train=np.arange(120) % 10)
    arguments = tmp_path / "data.npz", tmp_path / "served", "--epochs", 1
    assert "agrees on 100.00%" in run_python(EXAMPLES / "mnist_inception.py", *arguments)
