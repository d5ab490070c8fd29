import keras
import numpy as np
import pytest

from keras_fbr import BankInitializer, banks
from tests.fbr.oracles import algorithm_1, normal
from tests.support import to_numpy


@pytest.mark.core
@pytest.mark.parametrize(
    ("shape", "bank"),
    [
        ((5, 5, 64, 128), "gabor+lm"),
        ((3, 200, 40), "dct"),
        ((3, 3, 90, 90), [np.zeros((3, 3)), *(100 * normal(3, 3, 3))]),
    ],
)
def test_the_variance_is_that_of_the_default_initializer(shape, bank):
    kernel = to_numpy(BankInitializer(bank)(shape))
    assert (kernel.shape, kernel.dtype) == (shape, "float32")
    glorot = to_numpy(keras.initializers.GlorotUniform()(shape))
    assert kernel.var() == pytest.approx(glorot.var(), rel=0.06)


def test_each_slice_is_a_multiple_of_a_filter():
    kernel = to_numpy(BankInitializer("lm")((3, 5, 4, 6)))
    assert algorithm_1(kernel, banks.leung_malik((3, 5)), scaled=True)[0] < 1e-10


# The Gaussian bank passes smooth signals more strongly, by about what a ReLU takes away.
@pytest.mark.parametrize(("bank", "activation"), [("gabor+lm", None), ("auto", "relu")])
def test_a_deep_network_keeps_its_signal(bank, activation):
    options = {"padding": "same", "activation": activation}
    layers = [
        keras.layers.Conv2D(48, 3, kernel_initializer=BankInitializer(bank), **options)
        for _ in range(12)
    ]
    signal = normal(2, 24, 24, 48)
    gain = to_numpy(keras.Sequential(layers)(signal)).std() / signal.std()
    # Not quite 1 a layer: unlike noise, the bank favours some frequencies.
    assert 0.8 < gain ** (1 / len(layers)) < 1.25


def test_seeds():
    def draw(initializer):
        return to_numpy(initializer((3, 3, 2, 2))).tolist()

    assert draw(BankInitializer(seed=1)) == draw(BankInitializer(seed=1))
    assert draw(BankInitializer(seed=1)) != draw(BankInitializer(seed=2))
    unseeded = BankInitializer()
    keras.utils.set_random_seed(5)
    first = draw(unseeded)
    assert draw(unseeded) != first
    keras.utils.set_random_seed(5)
    assert draw(unseeded) == first


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="Dense"):
        keras.layers.Dense(2, kernel_initializer=BankInitializer()).build((1, 2))
    with pytest.raises(ValueError, match="nonzero filter"):
        BankInitializer(np.zeros((2, 3, 3)))
    with pytest.raises(ValueError, match="`seed`"):
        BankInitializer(seed=-1)


def test_the_default_is_the_gaussian_bank_where_that_fits():
    for shape, bank in [((5, 5, 4, 6), banks.gaussian(5)), ((4, 2, 3), banks.dct((4,)))]:
        assert algorithm_1(to_numpy(BankInitializer()(shape)), bank, scaled=True)[0] < 1e-10


@pytest.mark.parametrize("shape", [(16, 16, 3, 768), (7, 7, 1, 64), (4, 4, 3, 96)])
def test_a_wide_layer_keeps_its_rank(shape):
    kernel = to_numpy(BankInitializer()(shape))
    glorot = to_numpy(keras.initializers.GlorotUniform()(shape))
    ours, theirs = (np.linalg.matrix_rank(k.reshape(-1, shape[-1])) for k in (kernel, glorot))
    assert ours >= 0.97 * theirs
    assert kernel.var() == pytest.approx(glorot.var(), rel=0.3)
