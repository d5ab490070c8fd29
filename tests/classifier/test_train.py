import csv
import io
import json
import os
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import stats

import keras_fbr
from keras_fbr import inspection
from keras_fbr.classifier import network, training
from keras_fbr.classifier.prediction import Prediction, to_csv
from keras_fbr.cli import main
from tests.support import run_python

NAMES = ["=1+1", r"café $\x$ [red]"]


@pytest.fixture(scope="module", autouse=True)
def small_network():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network, "STAGES", ((8, 1),))
        yield


@pytest.fixture(scope="module")
def trained(small_network, stripes, tmp_path_factory):
    """Thirty images of one class and five of the other, and the images that each run saw."""
    root, seen = tmp_path_factory.mktemp("trained"), []
    for number, (image, label) in enumerate(zip(stripes["x"], stripes["y"], strict=True)):
        folder = root / ("photos" if number < 10 or not label else "new") / NAMES[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")

    def run(model, batches, *arguments, real=training.training.train, **options):
        seen.append(batches)
        return real(model, batches, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training.training, "train", run)
        return keras_fbr.train(root / "photos", epochs=150, out=root / "out"), seen


def test_it_scores_on_unseen_images_and_then_learns_them(trained):
    evaluation, (first, second) = trained
    assert (len(first.split), len(second.split)) == (28, 35)
    assert np.bincount(first.split.labels[first.rows]) / len(first.rows) == pytest.approx(0.5, 0.2)
    report = json.loads((evaluation.out / "report.json").read_text())
    assert (report["confusion"], report["baseline"]) == ([[6, 0], [0, 1]], 6 / 7)
    assert report["interval"] == pytest.approx([7 / (7 + stats.norm.ppf(0.975) ** 2), 1])
    assert report["classes"][1] == {"name": NAMES[1], "learned": 5, "held_out": 1, "accuracy": 1}
    assert all((evaluation.out / name).exists() for name in ("confusion.png", "mistakes.png"))


def test_predict_finds_the_rare_class_and_names_what_it_cannot_read(trained, capsys):
    out = trained[0].out
    Path("bad.jpg").write_text("text")
    assert main(["predict", str(out), str(out.parent / "new"), "bad.jpg"]) == 0
    printed = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [row["class"] for row in rows] == [NAMES[1]] * 25
    assert all(Path(row["file"]).exists() for row in rows)
    # Label smoothing trains two classes toward 0.95.
    assert [float(row["probability"]) for row in rows] == pytest.approx([0.95] * 25, abs=0.1)
    assert "'bad.jpg' (it is in no image format" in printed.err


def test_one_image_may_be_an_array_of_any_usual_scale(trained, stripes):
    image = stripes["x"][1, ..., None]
    answers = [keras_fbr.predict(trained[0].out, x) for x in (image, image / 255, image * 1.0)]
    assert answers == [[("image 0", NAMES[1], answers[0][0].probability)]] * 3


def test_an_array_with_transparency_is_one_image(trained, stripes):
    grey = stripes["x"][1]
    opaque = np.dstack([grey, grey, grey, np.full_like(grey, 255)])
    assert [x.class_name for x in keras_fbr.predict(trained[0].out, opaque)] == [NAMES[1]]


def test_names_stay_text_in_a_spreadsheet():
    text = to_csv([Prediction("=a.png", "@b", 0.5), Prediction('a,"b".png', "-1", 1)])
    assert text.splitlines()[1:] == ["./=a.png,'@b,0.5000", '"a,""b"".png",-1,1.0000']


def test_the_saved_model_gives_the_same_answers_with_tensorflow_alone(trained):
    out, rng = trained[0].out, np.random.default_rng(0)
    for number, shape in enumerate([(12, 12, 3), (50, 37, 3), (7, 9, 1)]):
        images = rng.integers(256, size=(4, *shape), dtype="uint8")
        _, names, sureness = zip(*keras_fbr.predict(out, images), strict=True)
        np.savez(f"{number}.npz", images=images, names=names, sureness=sureness)
    program = f"""
        import sys
        sys.modules["keras_fbr"] = None
        import numpy as np, tensorflow as tf
        served = tf.saved_model.load({str(out / "saved_model")!r})
        for case in map(np.load, ["0.npz", "1.npz", "2.npz"]):
            answers = served.serve(case["images"])
            assert [x.decode() for x in answers["class"].numpy()] == list(case["names"])
            np.testing.assert_allclose(np.max(answers["probabilities"], 1), case["sureness"], 2e-3)
    """
    run_python("-c", textwrap.dedent(program))
    served = tf.saved_model.load(str(out / "saved_model"))
    with pytest.raises(TypeError):
        served.serve(tf.zeros((1, 12, 12, 3)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="1 or 3 channels"):
        served.serve(tf.zeros((1, 12, 12, 2), "uint8"))


def test_a_finished_folder_is_not_trained_again_and_keeps_its_settings(trained):
    out = trained[0].out
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.is_file()}
    again = keras_fbr.train(out.parent / "photos", epochs=150, out=out)
    assert again.summary() == trained[0].summary()
    with pytest.raises(ValueError, match="epochs was 150, is 5"):
        keras_fbr.train(out.parent / "photos", epochs=5, out=out)
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.is_file()}


def test_inspect_feeds_a_plain_folder_at_the_models_own_scale(trained):
    out = trained[0].out
    model = keras.saving.load_model(out / "model.keras")
    images = inspection.images_for_model(str(out.parent / "new" / NAMES[1]), model, None)
    assert (images.shape, round(float(images.max()))) == ((25, 12, 12, 3), 249)
    measured = [row for row in keras_fbr.report(model, images).values() if row.sparsity]
    assert len(measured) == 4


def test_deep_images_are_served_in_their_own_type_and_a_test_split_is_never_learned(stripes):
    x, y = stripes["x"].astype("int16") - 2000, stripes["y"]
    data = {"x_train": x[:40], "y_train": y[:40], "x_test": x[40:], "y_test": y[40:]}
    evaluation = keras_fbr.train(data, epochs=100)
    assert (evaluation.learned, evaluation.confusion.tolist()) == ([20, 20], [[10, 0], [0, 10]])
    larger = x[40:, ..., None].repeat(2, 1).repeat(2, 2)
    larger[:, 0, 0] = 30_000
    answers = tf.saved_model.load("keras-fbr-train/saved_model").serve(larger)
    sureness = [each.probability for each in keras_fbr.predict("keras-fbr-train", larger)]
    np.testing.assert_allclose(np.max(answers["probabilities"], 1), sureness, atol=1e-4)
    np.testing.assert_array_equal(answers["class"].numpy().astype(int), y[40:])


def test_jax_trains_and_predicts_without_tensorflow(stripes):
    np.savez("data.npz", **stripes)
    program = """
        import sys
        sys.modules["tensorflow"] = None
        import numpy as np, keras_fbr, keras_fbr.classifier.network, keras_fbr.experiments
        keras_fbr.classifier.network.STAGES = ()
        x, y = np.load("data.npz").values()
        data = {"x_train": x[:40], "y_train": y[:40], "x_test": x[40:], "y_test": y[40:]}
        print(len(keras_fbr.predict(keras_fbr.train(data, epochs=1).out, x)), "answers")
    """
    printed = run_python("-c", textwrap.dedent(program), env=os.environ | {"KERAS_BACKEND": "jax"})
    assert "install TensorFlow" in printed
    assert printed.endswith("60 answers\n")
