import itertools

import huggingface_hub
import keras
import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
from safetensors.numpy import save_file

from keras_fbr import banks
from tests.fbr.oracles import normal

# Pixels (24, 24), (22, 25) and (27, 22) of some unit-norm filters in Oxford VGG's bank.
OXFORD_LEUNG_MALIK = {
    1: [0.0, -0.1478828, 0.0325207],
    11: [0.0, 0.1118253, -0.1156823],
    16: [0.0, 0.0074439, 0.0121722],
    18: [-0.2659612, 0.0951612, 0.0877948],
    35: [-0.1329775, -0.0956516, -0.0717700],
    36: [0.3989478, 0.1128028, 0.0134513],
    40: [-0.3989423, -0.0800769, 0.0490977],
    47: [-0.0653814, -0.0629635, -0.0592240],
}
SIZES = [size for size in itertools.product(range(1, 12), repeat=2) if size != (1, 1)]


def test_leung_malik_matches_the_original_at_49():
    bank = banks.leung_malik(49)
    assert bank.shape == (48, 49, 49)
    for index, pixels in OXFORD_LEUNG_MALIK.items():
        np.testing.assert_allclose(bank[index, [24, 22, 27], [24, 25, 22]], pixels, atol=1e-6)
    np.testing.assert_allclose(bank.mean(axis=(1, 2)), 0, atol=1e-12)


def test_gabor_is_the_real_part_of_equation_1():
    theta, wavelength = 3 * np.pi / 10, 7
    expected = np.zeros((7, 7))
    for y, x in itertools.product(range(-3, 4), repeat=2):
        u, v = x * np.cos(theta) + y * np.sin(theta), -x * np.sin(theta) + y * np.cos(theta)
        envelope = np.exp(-(u**2 + v**2) / (2 * wavelength**2))
        expected[3 - y, 3 + x] = (envelope * np.exp(2j * np.pi * u / wavelength)).real
    np.testing.assert_allclose(banks.gabor(7)[3], expected / np.linalg.norm(expected))
    assert banks.gabor(9, orientations=4, frequencies=3).shape == (12, 9, 9)


@pytest.mark.parametrize(("size", "sigma"), [((7, 7), (1, 1)), ((7, 14), (1, 2))])
def test_gaussian_matches_scipys_derivatives(size, sigma):
    middle_scale = banks.gaussian(size)[13:26]
    for index, order in {0: (0, 0), 1: (1, 0), 5: (0, 1), 9: (2, 0), 11: (0, 2)}.items():
        # At twice the resolution, so that an even side has a centre.
        impulse = np.zeros((2 * size[0] + 1, 2 * size[1] + 1))
        impulse[size] = 1
        fine = scipy.ndimage.gaussian_filter(impulse, np.multiply(2, sigma), order, mode="constant")
        expected = fine[1::2, 1::2] / np.linalg.norm(fine[1::2, 1::2])
        assert abs(np.vdot(middle_scale[index], expected)) == pytest.approx(1)


@pytest.mark.parametrize("size", [(5,), (3, 4), (2, 3, 4)])
def test_dct_matches_scipy(size):
    signal = normal(*size)
    coefficients = np.tensordot(banks.dct(size), signal, len(size))
    np.testing.assert_allclose(
        coefficients, scipy.fft.dctn(signal, norm="ortho").ravel(), atol=1e-6
    )


@pytest.mark.parametrize("name", ["gabor", "lm", "gaussian", "dct", "gabor+lm+dct"])
def test_no_size_has_a_zero_or_repeated_filter(name):
    for size in SIZES:
        bank = banks.get(name, size)
        assert len(bank) > 0
        assert bank.shape[1:] == size
        rows = bank.reshape(len(bank), -1)
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1)
        assert np.abs(np.triu(rows @ rows.T, 1)).max() <= 0.999


@pytest.mark.parametrize("size", [5, 7, 9, 11])
def test_the_papers_sizes_have_the_papers_counts(size):
    assert [len(banks.get(name, size)) for name in ("gabor", "lm", "gabor+lm")] == [70, 48, 118]


@pytest.mark.parametrize("size", [5, 7])
def test_edge_filters_keep_their_orientation(size):
    y, x = np.mgrid[size // 2 : -size // 2 : -1, -(size // 2) : size // 2 + 1]
    for index, edge in enumerate(banks.leung_malik(size)[:18]):
        angle = np.arctan2(-(edge * x).sum(), -(edge * y).sum())
        assert round(angle / (np.pi / 6)) == index % 6


@pytest.mark.parametrize(
    ("name", "size", "count", "checksum"),
    [
        ("gabor+lm", 2, 19, -3.3351703),
        ("gabor+lm", 3, 106, 9.5309423),
        ("gabor+lm", (1, 7), 57, -2.804473),
        ("gabor", 5, 70, -2.8508349),
        ("gabor", 7, 70, 15.9089266),
        ("lm", 5, 48, -8.0836478),
        ("lm", 7, 48, -4.164728),
        ("gaussian", 3, 39, 0.5293958),
        ("gaussian", 7, 39, -2.8512751),
        ("gaussian", (5, 11), 39, 3.8712022),
        ("dct", (3, 4), 12, 0.7748459),
    ],
)
def test_named_banks_never_change(name, size, count, checksum):
    """Saved models hold only the names."""
    bank = banks.get(name, size)
    assert len(bank) == count
    assert bank.ravel() @ np.sin(np.arange(bank.size)) == pytest.approx(checksum, abs=1e-6)


@pytest.mark.parametrize("size", [1, 0, (1, 1), (3, -3), 2.5, (), (2, 2, 2, 2), "3", None])
def test_bad_sizes_are_refused(size):
    with pytest.raises(ValueError, match="`size` must be"):
        banks.dct(size)


def test_from_model_samples_different_nonzero_slices_of_one_size():
    layers = [keras.layers.Conv2D(3, (2, 3)), keras.layers.Conv2D(2, 3)]
    model = keras.Sequential([keras.Input((8, 8, 2)), keras.Sequential(layers)])
    kernel = normal(2, 3, 2, 3)
    kernel[..., 0, 0], kernel[..., 0, 1] = 0, kernel[..., 0, 2]
    layers[0].kernel.assign(kernel)
    expected = [kernel[..., d, m].tolist() for d, m in [(0, 2), (1, 0), (1, 1), (1, 2)]]
    assert sorted(banks.from_model(model, (2, 3), count=4).tolist()) == sorted(expected)
    samples = [banks.from_model(model, 3, count=5, seed=seed).tolist() for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2]
    with pytest.raises(ValueError, match="at most 4"):
        banks.from_model(model, (2, 3))
    with pytest.raises(ValueError, match=r"has \[\(2, 3\), \(3, 3\)\]"):
        banks.from_model(model, 5)


def test_vgg16_reads_the_first_two_layers_in_pytorchs_layout(tmp_path, monkeypatch):
    first, second, path = normal(8, 3, 3, 3), normal(32, 8, 3, 3, seed=1), tmp_path / "vgg"
    tensors = {"features.0.weight": first, "features.2.weight": second}
    save_file(tensors | {"features.5.weight": normal(4, 32, 3, 3, seed=2)}, path)
    expected = [piece.tolist() for kernel in (first, second) for row in kernel for piece in row]
    assert sorted(banks.vgg16(280, path=path).tolist()) == sorted(expected)

    files = {("timm/vgg16.tv_in1k", "model.safetensors"): str(path)}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key: files[key])
    assert banks.vgg16().shape == (256, 3, 3)


def test_vgg16_refuses_other_files(tmp_path):
    keras_layout = {f"features.{index}.weight": normal(3, 3, 3, 64) for index in (0, 2)}
    save_file(keras_layout, tmp_path / "layout")
    save_file({"other": normal(3)}, tmp_path / "names")
    (tmp_path / "text").write_text("not weights")
    for name in ("layout", "names", "text"):
        with pytest.raises(ValueError, match="`path` must be a safetensors file"):
            banks.vgg16(path=tmp_path / name)
