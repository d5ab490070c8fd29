import json
from dataclasses import replace
from functools import reduce
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
from scipy import signal

from benchmarks.papers import defaults, fbr, gcn, gid, tables
from benchmarks.papers.__main__ import EXPERIMENTS, main, run
from keras_fbr import banks
from keras_fbr.data import Split
from keras_fbr.runs import training
from keras_fbr.runs.training import Run


@pytest.fixture(autouse=True)
def made_up_data(tmp_path, monkeypatch):
    """Sixty 8×8 images, dark or light, and a bank in place of VGG16's."""
    monkeypatch.chdir(tmp_path)
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    images = rng.integers(50, size=(60, 8, 8)) + 200 * labels[:, None, None]
    np.savez("data.npz", x=images, y=labels)
    monkeypatch.setattr(banks, "vgg16", lambda: rng.normal(size=(256, 3, 3)))


def table(printed):
    header, _, *rows = (line[2:-2].split(" | ") for line in printed.splitlines() if line[:1] == "|")
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


# Table 1 prints 3.17 M for 7×7, which the widths behind its other two figures cannot give.
@pytest.mark.parametrize(("size", "millions"), [(3, 0.78), (5, 1.86), (7, 3.47)])
def test_gcn_has_the_papers_parameters(size, millions):
    model = gcn.gcn((28, 28, 1), 10, size)
    count = sum(np.prod(weight.shape) for weight in model.trainable_weights)
    assert (round(count / 1e6, 2), model.output_shape) == (millions, (None, 10))


def test_gabor_convolution_equals_loops_over_filters_and_orientations():
    images = np.random.default_rng(0).normal(size=(1, 6, 7, 4)).astype("float32")
    layer = gcn.GaborConv(filters=2, size=5, scale=3)
    outputs = np.asarray(layer(images))[0]
    y, x = np.mgrid[-2:3, -2:3]
    for turn in range(4):
        k = np.pi / 4 * np.exp(1j * np.pi * turn / 4)
        wave = np.exp(1j * (k.real * x + k.imag * y)) - np.exp(-(np.pi**2) / 2)
        wavelet = (np.exp(-(abs(k) ** 2) * (x**2 + y**2) / (2 * np.pi**2)) * wave).real
        wavelet = (wavelet - wavelet.min()) / (wavelet.max() - wavelet.min())
        for out in range(2):
            kernel = layer.kernel.numpy()[..., out] * wavelet[..., None]
            maps = [signal.correlate2d(images[0, ..., c], kernel[..., c], "same") for c in range(4)]
            np.testing.assert_allclose(outputs[..., 4 * out + turn], sum(maps), atol=1e-5)


def test_schedules_are_the_papers():
    cifar = fbr.table3(small=False).recipe.rate(images=1280, epochs=300)
    for step, halvings in [(0, 0), (249, 0), (250, 1), (2999, 11)]:
        assert float(cifar(step)) == pytest.approx(1e-3 / 2**halvings / (1 + 1e-6 * step))
    mnist = fbr.table1(small=False).recipe.rate(images=1280, epochs=50)
    assert [float(mnist(step)) for step in (99, 100)] == pytest.approx([1e-3, 5e-4])
    for make in (fbr.table1, fbr.table3, fbr.table4):
        assert float(make(small=True).recipe.rate(1280, epochs=20)(199)) == pytest.approx(1e-3 / 16)


@pytest.mark.parametrize(
    ("name", "rows", "row", "penalized"),
    [
        ("table1", 8, "fbr+dso-0.0001-0.0001", 3),
        ("table2", 4, "size11", 4),
        ("table3", 14, "fbr-1e-05-0.01", 4),
        ("table4", 18, "ortho-0.1", 4),
        ("vgg", 7, "vgg-0.0001", 4),
        ("imagenet", 4, "l2-0.0001", 17),
    ],
)
def test_both_sizes_have_every_row_and_penalize_the_papers_layers(name, rows, row, penalized):
    full, small = ({r.name: r for r in EXPERIMENTS[name](size).rows} for size in (False, True))
    assert (len(full), list(full)) == (rows, list(small))
    assert len(full[row].model((32, 32, 3), 5, **full[row].options).losses) == penalized


def test_iterations_count_to_the_first_validation_at_the_target():
    def runs(*curves):
        return [Run(None, 0, 1.0, False, {"val_accuracy": list(curve)}) for curve in curves]

    experiment = replace(gid.figure3(small=False), scored_at=2)
    slow = runs([0.5, 0.6, 0.9, 0.98], [0.5, 0.6, 0.7, 0.8, 0.97])
    fast = runs([float(np.float32(0.97)), 0.5], [0.96, 0.99])
    cells = tables.validation_cells(experiment, fast, slow)
    assert list(cells.values()) == ["250 / 500", "375", "3.00", "85.50 ± 16.97", "98.00 ± 1.41"]
    cells = tables.validation_cells(experiment, runs([0.5], [0.98]), slow)
    assert list(cells.values())[:3] == ["never / 250", "", ""]


def test_top5_counts_labels_among_the_five_largest_logits():
    test = Split(np.zeros((8, 1, 1, 1), "uint8"), np.arange(8), [])
    dense = keras.layers.Dense(8, bias_initializer=keras.initializers.Constant(np.arange(8)))
    model = keras.Sequential([keras.layers.Flatten(), dense])
    runner = mock.Mock(data=mock.Mock(test=test), recipe=fbr.RECIPE, trained_model=lambda *_: model)
    assert tables.top5_cell(runner, None, [None]) == {"test top-5 %": "62.50"}


def test_figure3_stops_at_its_target_and_never_scores_test_images(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(gid, "VALIDATE_EVERY", 2)
    monkeypatch.delattr(training, "score")
    main(["figure3", "data.npz", "--small", "--rows", "none-rate0.01", "--seeds", "1"])
    folder = tmp_path / "keras-fbr-figure3-small/none-rate0.01"
    *before, last = json.loads(next(folder.glob("runs/*/*.json")).read_text())["curves"][
        "val_accuracy"
    ]
    assert max(before) < 0.97 <= last
    count = table(capsys.readouterr().out)["none-rate0.01"]["iterations to 97%"]
    assert int(count) == 2 * (len(before) + 1)
    assert set(json.loads((folder / "settings.json").read_text())["recipe"]["rates"]) == {"0.01"}


def test_a_whole_run_goes_on_to_the_target_and_keeps_the_papers_last_weights(monkeypatch):
    monkeypatch.setattr(gid, "EPOCHS", 2)
    model, callback = (
        keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]),
        gid.GoOnToTarget(),
    )
    callback.set_model(model)
    for epoch, accuracy in enumerate([0.5, 0.6, 0.96, 0.97]):
        assert not getattr(model, "stop_training", False)
        model.layers[0].bias.assign([epoch + 1])
        callback.on_epoch_end(epoch, {"val_accuracy": accuracy})
    callback.on_train_end({})
    assert (model.stop_training, model.get_weights()[1][0]) == (True, 2)


def test_every_variant_of_the_ablation_has_a_penalty_or_a_start_of_its_own():
    def new_model():
        keras.utils.set_random_seed(0)
        stack = [keras.layers.Conv2D(2, 5), keras.layers.BatchNormalization()]
        return keras.Sequential([keras.Input((5, 5, 2)), *stack])

    models = [arm.build(new_model, None) for arm in defaults.VARIANTS]
    # Rounded, so that the last bits of two equal penalties do not tell them apart.
    found = {(round(float(sum(x.losses)), 5), x.get_weights()[0].tobytes()) for x in models}
    assert len(found) == len(models) == 7


def test_a_tuned_row_shows_its_strength_and_fine_tunes_a_saved_model(capsys, monkeypatch):
    monkeypatch.setattr(defaults, "PRETRAINED", "pretrained.keras")
    trained = [keras.layers.Conv2D(2, 3, 8), keras.layers.Flatten(), keras.layers.Dense(5)]
    inputs = keras.Input((32, 32, 1))
    keras.Model(inputs, reduce(lambda x, layer: layer(x), trained, inputs)).save("pretrained.keras")
    # The second strength that is tried must win, whatever these short runs learn.
    monkeypatch.setattr(Run, "merit", property(lambda run: (run.strength == 0.001, 0.0)))
    experiment = defaults.fine_tuning()
    recipe = replace(experiment.recipe, validate_every=1)
    run(replace(experiment, recipe=recipe, trials=2), "data.npz", Path("out"), 1, test=False)
    rows = table(capsys.readouterr().out)
    strengths = [(name, row["tuned strength"]) for name, row in rows.items()]
    assert strengths == [("l2", "0.001"), ("none", ""), ("default", "")]


def test_a_table_resumes_scores_on_request_and_refuses_other_settings(monkeypatch, capsys):
    line = "table3 data.npz --small --rows none --seeds 1 --epochs 1"
    main(line.split())
    before = table(capsys.readouterr().out)["none"]
    assert "test %" not in before

    monkeypatch.delattr(training, "train")
    main([*line.split(), "--test"])
    after = table(capsys.readouterr().out)["none"]
    assert before.items() < after.items()
    (stored,) = Path("keras-fbr-table3-small").glob("none/runs/*/*.test.json")
    assert after["test %"] == f"{100 * np.mean(json.loads(stored.read_text())['correct']):.2f}"

    for change, message in [("--epochs 2", "epochs was 1, is 2"), ("--rows l3", "'l2-0.001'")]:
        with pytest.raises(SystemExit):
            main(f"{line} {change}".split())
        assert message in capsys.readouterr().err
