"""The suite that measures `with_prior`, at its smallest."""

import math
import types

import numpy as np
import pytest
from scipy import fft

from benchmarks.prior import __main__ as suite
from benchmarks.prior import arms, networks, search, tasks
from keras_fbr.data import load_data
from keras_fbr.experiments import building
from keras_fbr.experiments.sample import EUROSAT
from keras_fbr.runs import training
from tests.prior.cases import bases


@pytest.mark.parametrize(("rate", "strength"), [(3e-3, 0.02), (3.3e-4, 0.5), (0.016, 1.6e-4)])
def test_the_search_ends_at_a_best_with_worse_points_on_every_side(rate, strength):
    tried = []

    def train(*point):
        tried.append(point)
        distance = math.log(point[0] / rate) ** 2 + math.log(point[1] / strength) ** 2
        return types.SimpleNamespace(merit=-distance)

    assert search.climb(train, 0.02) == (rate, strength)
    assert len(tried) == len(set(tried))
    for best, values in zip((rate, strength), zip(*tried, strict=True), strict=True):
        assert min(values) < best < max(values)


def test_the_harmonic_rival_has_cosines_and_a_first_layer_of_unit_variance():
    data = load_data(EUROSAT, images_per_class=2)
    model = arms.ARMS["harmonic"].build(building.ModelMaker(networks.unnormalized, data, 0), 0.1)
    first, second, _ = bases(model).values()
    cosines = fft.dct(np.eye(3), axis=0)
    expected = np.kron(cosines, cosines).T
    np.testing.assert_allclose(second, expected / np.abs(expected).sum(axis=0), atol=1e-6)
    padded = np.pad(data.train.batch(slice(None))[0], [(0, 0), (2, 2), (2, 2), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (1, 2)).reshape(-1, 25)
    np.testing.assert_allclose((patches @ first).std(axis=0), 1, atol=0.1)


def test_the_command_prints_its_tables_and_resumes(tmp_path, monkeypatch, capsys):
    task = tasks.Task(EUROSAT.name, 2, 8, networks.unnormalized, 2, tasks.strong)
    monkeypatch.setitem(tasks.TASKS, "tiny", task)
    monkeypatch.setattr(suite.search, "climb", lambda train, strength, refine: (1e-3, strength))
    line = [
        EUROSAT.parent,
        *["--tasks", "tiny", "--arms", "l2+init", "prior", "--seeds", "1", "--test", "--out"],
    ]
    arguments = [*map(str, line), str(tmp_path)]
    suite.main(arguments)
    table = capsys.readouterr().out.partition("| test %")[2]
    assert "| tiny | 0.001, 0.02 | 0.001 |" in table
    monkeypatch.setattr(training, "train", None)
    suite.main(arguments)
    assert capsys.readouterr().out.endswith(table)
