import io
import zipfile

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image

from keras_fbr import FBR, banks, plots, report
from keras_fbr.inspection import inspect_model, load_model
from tests.fbr.oracles import IMAGES, algorithm_1, normal, small_model
from tests.support import assert_close


def drawn(figure):
    return [axes.images[0].get_array() for axes in figure.axes]


@pytest.mark.core
def test_the_report_measures_a_known_kernel():
    bank = banks.dct(5)
    model = small_model(FBR(bank=bank))
    kernel = np.stack([bank[[0, 1]], bank[[0, 1]], 2 * bank[[2, 2]]]).transpose(2, 3, 1, 0)
    model.get_layer("spatial").kernel.assign(kernel)
    (name, row), *others = report(model).items()
    assert (name, others) == ("spatial", [])
    assert row.distance == pytest.approx(np.sqrt(2 / 12))
    assert row.redundancy == pytest.approx(2 / 3, abs=1e-6)
    assert (row.filters_used, row.bank_size, row.has_fbr, row.sparsity) == (3, 25, True, None)
    assert report(model, regularizer=FBR(bank=bank, match="scaled"))[name].distance < 1e-6


def test_a_model_without_fbr_is_measured_against_the_default():
    model = small_model()
    kernel = model.get_weights()[0]
    squares, _ = algorithm_1(kernel, banks.gaussian(5), scaled=True)
    row = report(model)["spatial"]
    assert row.distance == pytest.approx(np.sqrt(squares) / np.linalg.norm(kernel), rel=1e-5)
    assert not row.has_fbr


@pytest.mark.core
def test_sparsity_is_taken_after_the_activation_in_a_nested_model():
    copy = layers.Conv2D(1, 3, padding="same", use_bias=False, name="copy")
    inner = keras.Sequential([copy, layers.BatchNormalization(), layers.ReLU()], name="inner")
    model = keras.Sequential([keras.Input((4, 4, 1)), inner])
    copy.kernel.assign(np.pad([[1.0]], 1)[..., None, None])
    # Four of the 16 pixels pass the ReLU in the first nine images, and none in the last.
    images = -np.ones((10, 4, 4, 1))
    images[:9, 0] = 1
    expected = 0.9 * (4 - 2) / (4 - 1) + 0.1
    assert report(model, images)["inner/copy"].sparsity == pytest.approx(expected)
    assert "call" not in vars(copy)


@pytest.mark.parametrize(
    ("make_layer", "shape", "kernels", "pixels"),
    [
        (lambda: layers.Conv1D(2, 3), (8, 2), 1, 6),
        (lambda: layers.Conv3D(2, 2), (4, 4, 4, 1), 1, 27),
        (lambda: layers.ConvLSTM2D(2, 3, return_sequences=True), (2, 5, 5, 1), 2, 9),
        (lambda: layers.TimeDistributed(layers.Conv2DTranspose(2, 3)), (2, 5, 5, 1), 1, 49),
    ],
)
def test_other_kinds_of_convolution_can_be_seen(make_layer, shape, kernels, pixels):
    model, images = keras.Sequential([keras.Input(shape), make_layer()]), normal(3, *shape)
    rows = report(model, images)
    maps = np.moveaxis(model(images), -1, 0).reshape(-1, pixels)
    ratios = np.abs(maps).sum(axis=1) / np.linalg.norm(maps, axis=1)
    hoyer = np.mean((np.sqrt(pixels) - ratios) / (np.sqrt(pixels) - 1))
    assert [row.sparsity for row in rows.values()] == pytest.approx([hoyer] * kernels, rel=1e-4)
    assert len(drawn(plots.plot_kernels(model))) == kernels
    assert len(drawn(plots.plot_feature_maps(model, images[0]))) == 1


def test_the_plots_show_the_right_values():
    bank = normal(1, 5, 5)
    assert_close(drawn(plots.plot_bank(bank))[0].data, bank[0] / np.abs(bank).max())

    model = small_model(FBR(bank=bank))
    slices = model.get_weights()[0].reshape(5, 5, 6)
    largest = slices[..., np.square(slices).sum(axis=(0, 1)).argmax()]
    picture = drawn(plots.plot_kernels(model, count=1))[0].data
    assert_close(picture[:5], largest / np.abs(largest).max())
    assert_close(picture[6:], bank[0] / np.abs(bank).max())

    maps = model.get_layer("spatial")(IMAGES[:1]).numpy()[0, ..., 0]
    picture = drawn(plots.plot_feature_maps(model, IMAGES[0], "spatial", count=1))[0].data
    assert_close(picture, maps / np.abs(maps).max())


def test_a_layers_name_stays_text():
    model = keras.Sequential([keras.Input((5, 5, 1)), layers.Conv2D(1, 3, name=r"$\nope$")])
    figure = plots.plot_kernels(model)
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_title("left").startswith(r"$\nope$")


@pytest.mark.parametrize("images", [IMAGES[0], IMAGES[:0], IMAGES[..., :1], np.nan * IMAGES])
def test_bad_images_are_refused(images):
    with pytest.raises(ValueError, match="`images` must be"):
        report(small_model(), images)


def test_inspect_prints_the_report_and_writes_the_pictures(tmp_path, capsys):
    model = small_model(FBR())
    model.save(tmp_path / "model.keras")
    inspect_model(load_model(tmp_path / "model.keras"), IMAGES, tmp_path / "new" / "folder")
    assert str(report(model, IMAGES)) in capsys.readouterr().out
    for name in ("bank", "kernels", "feature_maps"):
        with Image.open(tmp_path / "new" / "folder" / f"{name}.png") as picture:
            assert np.asarray(picture).std() > 10


def test_inspect_refuses_bad_files_in_one_line(tmp_path):
    class Custom(layers.Identity):
        pass

    (tmp_path / "text.keras").write_text("not a model")
    with zipfile.ZipFile(tmp_path / "empty.keras", "w"):
        pass
    parts = {"dense": layers.Dense(1), "custom": Custom(), "code": layers.Lambda(lambda x: x)}
    for name, layer in parts.items():
        keras.Sequential([keras.Input((2,)), layer]).save(tmp_path / f"{name}.keras")
    messages = {
        "missing": "No such file",
        "text": "not a model",
        "empty": "config.json",
        "dense": "no convolution",
        "custom": "Custom",
        "code": "Lambda",
    }
    for name, message in messages.items():
        with pytest.raises((ValueError, OSError), match=message) as error:
            inspect_model(load_model(tmp_path / f"{name}.keras"), None, tmp_path / "out")
        assert "\n" not in str(error.value)


def test_a_lora_model_is_reported_and_odd_names_stay_on_their_line():
    model = keras.Sequential([keras.Input((6, 6, 2)), keras.layers.Conv2D(4, 3, name="a\nb")])
    model.layers[0].enable_lora(2)
    assert str(report(model)).splitlines()[1].startswith("a\\nb ")
