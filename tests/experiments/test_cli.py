import json
from pathlib import Path

import numpy as np
import pytest

from keras_fbr import inspection
from keras_fbr.cli import main
from keras_fbr.experiments import small_cnn
from tests.support import run_python

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def data_file(in_temporary_folder, stripes):
    np.savez("data.npz", **stripes)


def test_help_does_not_import_keras():
    script = (
        "import atexit, sys, keras_fbr_command\n"
        "atexit.register(lambda: print('keras' in sys.modules))\n"
        "keras_fbr_command.main()"
    )
    printed = run_python("-c", script, "compare", "--help", cwd=ROOT)
    assert "--images-per-class" in printed
    assert printed.endswith("False\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("fit", "invalid choice"),
        ("train data.npz --seed -1", "`seed` must be"),
        ("train data.npz --out data.npz", "holds no run of ours"),
        ("predict . data.npz", "must hold model.keras"),
        ("predict . . --out data.npz", "must be a new file"),
        ("compare", "DATA"),
        ("compare data.npz --epochs 0", "--epochs: expected a whole number"),
        ("compare data.npz --image-size 3x", "--image-size: expected a whole number"),
        ("compare data.npz --image-size 4", "at least 8 pixels"),
        ("compare data.npz --learning-rate -1", "`learning_rate` must be positive"),
        ("compare data.npz --model vgg", "'baseline_cnn'"),
        ("compare data.npz --arms l2,l3", "'l3'"),
        ("compare data.npz --out data.npz", "holds no run of ours"),
        ("compare . --out results", "outside"),
        ("demo --data ./missing", "no folder or file './missing'"),
        ("inspect missing.keras", "no file 'missing.keras'"),
        ("inspect data.npz --out data.npz", "another --out"),
        ("inspect data.npz", "'data.npz' is not a model"),
        ("inspect data.npz --images data.npz", "'data.npz' is not a model"),
    ],
)
def test_mistakes_end_in_one_line(line, message, capsys):
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main(line.split()))
    (printed,) = capsys.readouterr().err.splitlines()
    # What the parser can refuse has argparse's status, and points to the help.
    assert stop.value.code == (2 if printed.endswith("--help`)") else 1)
    assert message in printed


def test_compare_takes_its_options():
    line = "compare data.npz --arms none --image-size 8x10 --channels 3 --images-per-class 4"
    line += " --epochs 1 --seeds 1 --batch-size 4 --learning-rate 0.5 --augment none"
    assert main(line.split()) == 0
    settings = json.loads(Path("keras-fbr-compare-data/settings.json").read_text())
    assert (settings["data"]["input_shape"], settings["data"]["train"]) == ([8, 10, 3], 8)
    assert (settings["recipe"]["batch_size"], settings["recipe"]["rates"][0]) == (4, "0.5")


def test_inspect_gets_images_at_the_models_size_and_a_new_folder(monkeypatch):
    calls = []
    monkeypatch.setattr(inspection, "inspect_model", lambda *arguments: calls.append(arguments))
    small_cnn((16, 20, 3), 2).save("model.keras")
    Path("keras-fbr-inspect").mkdir()
    assert main(["inspect", "model.keras", "--images", "data.npz"]) == 0
    assert main(["inspect", "model.keras", "--images", "data.npz", "--pixel-max", "255"]) == 0
    (model, images, out), (_, larger, _) = calls
    assert (model.name, out) == ("small_cnn", Path("keras-fbr-inspect-2"))
    assert (larger == 255 * images).all()
    assert images.shape == (32, 16, 20, 3)
    assert 0 <= images.min() < 0.5 < images.max() <= 1
