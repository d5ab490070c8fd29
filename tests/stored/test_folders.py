"""Output folders that a release wrote must open in every later one."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_fbr import predict
from keras_fbr.experiments import compare

STORED = Path(__file__).parent


def tiny(shape, classes, filters=2):
    stack = [keras.layers.Conv2D(filters, 3), keras.layers.Flatten(), keras.layers.Dense(classes)]
    return keras.Sequential([keras.Input(shape), *stack])


def test_a_comparison_of_0_1_0_opens_unchanged_and_takes_a_new_arm(tmp_path, capsys):
    out = shutil.copytree(STORED / "0.1.0/comparison", tmp_path / "out")
    files = {path: path.read_bytes() for path in out.rglob("*.*") if path.is_file()}
    options = {"epochs": 1, "seeds": 2, "trials": 1, "out": out}
    data = STORED / "0.1.0/comparison_data.npz"

    comparison = compare(data, tiny, **options)
    assert capsys.readouterr().out.count("(saved earlier)") == 4
    assert files == {path: path.read_bytes() for path in files}
    for arm in json.loads(files[out / "results.json"])["arms"]:
        assert comparison.arms[arm["name"]].test_accuracies == arm["test_accuracies"]

    compare(data, tiny, arms=["l2", "default"], **options)
    assert capsys.readouterr().out.count("(saved earlier)") == 2
    with pytest.raises(ValueError, match="model or arms changed"):
        compare(data, lambda shape, classes: tiny(shape, classes, 3), **options)


def test_a_classifier_of_0_2_0_gives_the_answers_that_it_gave():
    expected = np.load(STORED / "0.2.0/classifier/answers.npz")
    _, names, sureness = zip(*predict(STORED / "0.2.0/classifier", expected["images"]), strict=True)
    assert list(names) == list(expected["names"])
    np.testing.assert_allclose(sureness, expected["sureness"], atol=1e-4)
