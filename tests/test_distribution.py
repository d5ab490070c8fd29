"""examples/distributed.py on one device, two replicas and two worker processes."""

import json
import os
import runpy
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest

import keras_fbr  # noqa: F401  (Loading needs its classes.)
from tests.support import assert_close, run_python

EXAMPLE = Path(__file__).parents[1] / "examples/distributed.py"
STEPS = 6


def train(path, *arguments, **environment):
    environment = {**os.environ, "no_grpc_proxy": "127.0.0.1", **environment}
    return run_python(EXAMPLE, path, "--steps", STEPS, *arguments, env=environment, timeout=240)


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    """One device needs no set-up before TensorFlow starts, and so no process of its own."""
    path = tmp_path_factory.mktemp("one") / "model.keras"
    with mock.patch("sys.argv", ["example", str(path), "--steps", str(STEPS)]):
        assert runpy.run_path(str(EXAMPLE))["strategy"].num_replicas_in_sync == 1
    return keras.saving.load_model(path).get_weights()


def assert_same_weights(path, expected):
    for ours, theirs in zip(keras.saving.load_model(path).get_weights(), expected, strict=True):
        assert_close(ours, theirs)
    assert np.abs(expected[1]).max() > 1e-3  # The biases start at zero, so this run did train.


def test_two_mirrored_replicas(on_one_device, tmp_path):
    assert "Replicas: 2" in train(tmp_path / "model.keras", "--replicas", 2)
    assert_same_weights(tmp_path / "model.keras", on_one_device)


@pytest.mark.slow
def test_two_workers_over_loopback(on_one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}

    def worker(index):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        return train(tmp_path / "model.keras", TF_CONFIG=json.dumps(config))

    with ThreadPoolExecutor(2) as pool:
        assert all("Replicas: 2" in printed for printed in pool.map(worker, range(2)))
    assert_same_weights(tmp_path / "model.keras", on_one_device)
