import dataclasses
import functools
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import keras_fbr
from keras_fbr.data import load_data
from keras_fbr.experiments import Arm, Recipe, building, compare, shift_and_flip, small_cnn
from keras_fbr.experiments.arms import STANDARD_ARMS, default_arms
from keras_fbr.experiments.pasting import lines_to_paste
from keras_fbr.experiments.settings import describe_callbacks, describe_model
from keras_fbr.layers import GID
from keras_fbr.runs import training

QUICK = Recipe(optimizer=keras.optimizers.SGD, learning_rate=0.1, batch_size=8)
OPTIONS = {"arms": ["none", "l2"], "epochs": 2, "seeds": 2, "trials": 2, "recipe": QUICK}


def tiny(input_shape, classes, gid=False, activation=None):
    return keras.Sequential(
        [
            keras.Input(input_shape),
            layers.Conv2D(4, 3, activation="relu"),
            *([GID()] if gid else []),
            layers.Flatten(),
            layers.Dense(classes, activation),
        ]
    )


def frozen(input_shape, classes):
    model = tiny(input_shape, classes)
    model.layers[0].trainable = False
    return model


@pytest.fixture(scope="module")
def finished(stripes, tmp_path_factory):
    """A comparison that was interrupted while tuning and resumed, and the calls it made."""
    out, calls = tmp_path_factory.mktemp("out"), []

    def train(*arguments, real=training.train, **options):
        calls.append((options["strength"], arguments[1].seed))
        if calls.count((0.001, 0)) == 1 and calls[-1] == (0.001, 0):
            raise KeyboardInterrupt
        return real(*arguments, **options)

    def score(*arguments, real=training.score):
        calls.append("test")
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "train", train)
        patch.setattr(training, "score", score)
        with pytest.raises(KeyboardInterrupt):
            compare(stripes, tiny, out=out, **OPTIONS)
        return compare(stripes, tiny, out=out, **OPTIONS), calls


def test_resuming_repeats_only_the_lost_run_and_tests_once_after_tuning(finished):
    comparison, calls = finished
    l2 = comparison.arms["l2"]
    tuning = [(0.01, 0), (0.001, 0), (0.001, 0)]
    assert calls == [(None, 0), (None, 1), *tuning, (l2.strength, 1), *["test"] * 4]
    assert l2.runs[0] == max(l2.trials, key=lambda run: run.merit)


def test_files_hold_the_results_and_the_best_model(finished):
    comparison, _ = finished
    results = json.loads((comparison.out / "results.json").read_text())
    assert (results["format_version"], results["reference"]) == (1, "l2")
    card = json.loads((comparison.out / "best_model.json").read_text())
    assert (card["class_names"], card["input_shape"]) == (["0", "1"], [12, 12, 1])
    assert "bilinear" in card["resize_rule"]
    assert (comparison.out / "curves.png").exists()

    model = keras.saving.load_model(comparison.out / "best_model.keras")
    images, labels = comparison.data.validation.batch(slice(None))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(labels, model(images))
    best = max(comparison.best.runs, key=lambda run: run.merit)
    assert float(loss) == pytest.approx(best.curves["val_data_loss"][-1], rel=1e-3)
    images, labels = comparison.data.test.batch(slice(None))
    (arm,) = (arm for arm in results["arms"] if arm["name"] == results["best"])
    assert arm["test_accuracies"][best.seed] == np.mean(np.argmax(model(images), 1) == labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 3}, "epochs was 2, is 3"),
        ({"images_per_class": 5}, "data changed"),
        ({"model": functools.partial(tiny, activation="tanh")}, "model or arms changed"),
        ({"arms": [Arm("l2", STANDARD_ARMS["l1"].build, 0.01)]}, "model or arms changed"),
        ({"recipe": dataclasses.replace(QUICK, schedule=None)}, "recipe changed"),
        ({"recipe": dataclasses.replace(QUICK, augment=shift_and_flip)}, "recipe changed"),
    ],
)
def test_other_settings_are_refused(finished, stripes, change, message):
    with pytest.raises(ValueError, match=message):
        compare(stripes, **{"model": tiny, "out": finished[0].out} | OPTIONS | change)


def test_equal_arms_give_equal_runs_and_a_diverged_one_is_reported(stripes, capsys):
    def broken(new_model, _):
        model = new_model()
        model.set_weights([np.nan * weight for weight in model.get_weights()])
        return model

    arms = [Arm("broken", broken), "none", Arm("twin", lambda new_model, _: new_model())]
    comparison = compare(stripes, tiny, **OPTIONS | {"arms": arms, "seeds": 1})
    assert comparison.arms["none"].runs[0].curves == comparison.arms["twin"].runs[0].curves
    assert (comparison.best.name, comparison.arms["broken"].test_accuracy) == ("none", 0)
    assert "broken in 1 of 1 runs" in capsys.readouterr().out
    assert "NaN" not in Path("keras-fbr-compare/results.json").read_text()

    with pytest.raises(ValueError, match="Every run diverged"):
        compare(stripes, tiny, out="lost", **OPTIONS | {"arms": arms[:1], "seeds": 1})
    assert not Path("lost/best_model.keras").exists()


def test_a_new_seed_and_a_new_arm_reuse_the_finished_runs(finished, stripes, monkeypatch):
    calls, out = [], shutil.copytree(finished[0].out, "more")

    def train(*arguments, real=training.train, **options):
        calls.append((options["strength"], arguments[1].seed))
        return real(*arguments, **options)

    monkeypatch.setattr(training, "train", train)
    compare(stripes, tiny, out=out, **OPTIONS | {"arms": ["none"], "seeds": 3})
    both = compare(stripes, tiny, out=out, **OPTIONS | {"arms": ["l2", "default"], "seeds": 1})
    compare(stripes, tiny, out=out, **OPTIONS | {"arms": ["l2"], "seeds": 1})
    assert calls == [(None, 2), (None, 0)]
    assert both.arms["l2"].runs == finished[0].arms["l2"].runs[:1]
    results = json.loads(Path(out, "results.json").read_text())
    assert [arm["name"] for arm in results["arms"]] == ["l2", "default"]


@pytest.mark.parametrize("arm", STANDARD_ARMS.values(), ids=STANDARD_ARMS)
def test_arms_share_weights_and_their_lines_build_them_with_nothing_else(stripes, arm):
    np.savez("it's.npz", **stripes)
    options = {"image_size": 8, "images_per_class": 5}
    new_model = building.ModelMaker(small_cnn, load_data("it's.npz", **options), 1)
    model, plain = arm.build(new_model, arm.strength), new_model()
    np.testing.assert_array_equal(model.layers[-1].kernel, plain.layers[-1].kernel)
    shares_kernel = np.array_equal(model.trainable_weights[0], plain.layers[1].kernel)
    assert shares_kernel == ("initialize" not in arm.code)
    assert bool(model.losses) == (arm.name != "none")

    names, lines = {}, lines_to_paste(arm, arm.strength, new_model, "it's.npz", options)
    keras.utils.set_random_seed(1)
    exec(lines, names)
    assert describe_model(names["model"])["configs"] == describe_model(model)["configs"]
    if arm.name != "gid":  # Its layers draw starting weights in between.
        np.testing.assert_equal(names["model"].get_weights(), model.get_weights())


def test_the_lines_undo_a_functions_own_gid(stripes):
    def mine(input_shape, classes, gid=True):
        return tiny(input_shape, classes, gid)

    data, arm = load_data(stripes), STANDARD_ARMS["l2"]
    lines = [
        lines_to_paste(arm, 0.1, building.ModelMaker(f, data, 0), stripes, {}) for f in (mine, tiny)
    ]
    assert "model = mine((12, 12, 1), 2, gid=False)\n" in lines[0]
    assert "model =" not in lines[1]


def test_shared_starting_weights_do_not_pass_for_trained_ones(stripes):
    new_model = building.ModelMaker(small_cnn, load_data(stripes), 0)
    model = keras_fbr.with_prior(new_model(gid=True), new_model.images)
    np.testing.assert_array_equal(model.layers[-1].kernel, new_model().layers[-1].kernel)


class Subclassed(keras.Model):
    def __init__(self, classes, activation):
        super().__init__()
        self.convolution, self.dense = layers.Conv2D(4, 3), layers.Dense(classes)
        self.activation = activation

    def call(self, images):
        return self.dense(keras.ops.mean(self.activation(self.convolution(images)), (1, 2)))


def test_subclassed_model_gets_its_weights_a_line_that_runs_and_a_guard_on_its_call(stripes):
    def run(activation):
        options = OPTIONS | {"arms": ["l2"], "epochs": 1, "seeds": 1, "trials": 1}
        return compare(stripes, lambda _, classes: Subclassed(classes, activation), **options)

    comparison = run(keras.ops.relu)
    images, _ = comparison.data.validation.batch(slice(None))
    model = Subclassed(2, keras.ops.relu)
    model(images)
    model.load_weights(comparison.out / "best_model.weights.h5")
    np.testing.assert_array_equal(model(images), comparison.model()(images))
    exec(comparison.best.code, {"model": model})
    assert len(model.losses) == 1
    with pytest.raises(ValueError, match="model's output changed"):
        run(keras.ops.tanh)


class Block(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dropout, self.dense = layers.Dropout(0.1), layers.Dense(2)

    def build(self, shape):
        self.dense.build(shape)

    def call(self, inputs):
        return self.dense(self.dropout(inputs))


def test_a_change_inside_a_custom_layer_or_to_its_penalty_is_noticed():
    model = keras.Sequential([keras.Input((2,)), Block()])
    weight = model.layers[0].dense.kernel
    descriptions = [describe_model(model)]
    model.layers[0].dropout.rate = 0.9
    descriptions.append(describe_model(model))
    weight.regularizer = keras.regularizers.L2()
    descriptions.append(describe_model(model))
    assert len(set(map(str, descriptions))) == 3


def test_callbacks_are_told_apart_by_their_schedules():
    def scheduler(rate):
        return [keras.callbacks.LearningRateScheduler(lambda epoch: rate)]

    halving = [keras.callbacks.LearningRateScheduler(lambda epoch: 0.5**epoch)]
    kinds = [[], scheduler(0.1), scheduler(0.2), halving, scheduler(0.1)]
    assert len({describe_callbacks(kind, epochs=3) for kind in kinds}) == 4


def test_a_lambda_may_move_but_not_change_and_is_never_stored(stripes):
    def run(source):
        def model(shape, classes):
            return keras.Sequential([layers.Lambda(eval(source)), tiny(shape, classes)])

        return compare(stripes, model, **OPTIONS | {"arms": ["none"], "epochs": 1, "seeds": 1})

    out = run("lambda x: 2 * x").out
    assert sorted(out.glob("best*")) == [out / "best_model.json", out / "best_model.weights.h5"]
    run("\n\nlambda x: 2 * x")
    with pytest.raises(ValueError, match="model's output changed"):
        run("lambda x: 3 * x")


def test_a_folder_with_another_programs_settings_is_not_called_ours(stripes):
    Path("settings.json").write_text('{"theme": "dark"}')
    with pytest.raises(ValueError, match="holds no run of ours"):
        compare(stripes, tiny, out=".")


def test_the_default_arms_are_those_that_fit_the_model(stripes):
    def pretrained(input_shape, classes):
        model = tiny(input_shape, classes)
        model.set_weights([weight + 1 for weight in model.get_weights()])
        return model

    data = load_data(stripes)
    assert default_arms(building.ModelMaker(tiny, data, 0), True) == (
        ["none", "l2", "prior", "gid"],
        None,
    )
    arms, note = default_arms(building.ModelMaker(pretrained, data, 0), False)
    assert arms == ["none", "l2", "default"]
    assert "trained or loaded" in note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": functools.partial(tiny, activation="softmax")}, "Remove its softmax"),
        ({"model": lambda shape, classes: tiny(shape, 5)}, r"shape \(2, 2\)"),
        ({"model": functools.cache(lambda shape, n: tiny(shape, n))}, "same trainable layers"),
        ({"model": lambda shape, classes: None}, "must return a Keras model"),
        ({"model": "baseline_cnn", "arms": ["gid"]}, "place for GID"),
        ({"model": frozen}, "would change nothing"),
        ({"arms": ["l2", "l2"]}, "twice"),
        ({"model": "resnet50"}, "at least 32 pixels"),
        ({"seeds": 0}, "`seeds`"),
        ({"image_size": 10**6}, "at most 4096"),
        ({"out": "."}, "holds no run of ours"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(stripes, options, message):
    Path("mine.txt").touch()
    with pytest.raises(ValueError, match=message):
        compare(stripes, **{"model": tiny} | options)
    assert list(Path().iterdir()) == [Path("mine.txt")]
