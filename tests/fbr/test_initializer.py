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


def test_a_deep_network_keeps_its_signal():
    layers = [
        keras.layers.Conv2D(48, 3, padding="same", kernel_initializer=BankInitializer())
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
