"""The bases and strengths that `with_prior` finds, from any form of images."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from scipy import linalg, signal

from keras_fbr import banks, with_prior
from keras_fbr.prior import conversion
from tests.prior.cases import (
    IMAGES,
    bases,
    classifier,
    is_whitened,
    smooth_images,
    stack,
    strengths,
)
from tests.support import assert_close, to_numpy

MANY = smooth_images(1000, 10, 10, 3)


@pytest.fixture(scope="module")
def basis_of_few():
    return bases(with_prior(classifier(), IMAGES))["first"]


@pytest.fixture(scope="module")
def basis_of_many():
    return bases(with_prior(classifier(), MANY))["first"]


@pytest.mark.parametrize(("bank", "size"), [("gaussian", 5), ("lm", (3, 7)), ("auto", (4,))])
def test_a_basis_has_a_power_of_the_banks_covariance(bank, size):
    filters = banks.get(bank, size)
    covariance = sum(np.outer(row, row) for row in filters)
    covariance = covariance / covariance.diagonal().mean() + 0.05 * np.eye(len(covariance))
    expected = linalg.fractional_matrix_power(covariance, 0.6)
    for source in (bank, 3 * filters, banks.Bank(bank)):
        basis = banks.Bank(source).basis(size)
        assert_close(basis @ basis.T, expected / expected.diagonal().mean())


@pytest.mark.core
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.01, 0), (40, 128)])
def test_the_first_layers_filters_respond_equally_at_any_scale(scale, offset):
    images = scale * IMAGES + offset
    found = bases(with_prior(classifier(), images))
    planes = np.moveaxis(images, -1, 1).reshape(-1, 10, 10)
    powers = [
        np.mean([signal.correlate2d(plane, f.reshape(5, 5), "valid") ** 2 for plane in planes])
        for f in found["first"].T
    ]
    assert 0.99 < max(powers) <= 1
    # The floor, a share of the strongest response, holds the faintest ones back.
    assert np.median(powers) > (0.2 if offset else 0.9)
    assert not is_whitened(found["second"])


@pytest.mark.core
def test_images_are_seen_through_the_layers_before_and_nothing_is_disturbed(basis_of_few):
    before = layers.Rescaling(1 / 255), layers.RandomBrightness((0.0, 0.0), (-9, 9))
    model = with_prior(stack(*before, classifier()), 255 * IMAGES)
    assert_close(next(iter(bases(model).values())), basis_of_few)
    assert (to_numpy(model.layers[-1].get_layer("norm").moving_variance) == 1).all()
    model = with_prior(stack(layers.BatchNormalization(), layers.Conv2D(2, 3)), 1e3 * IMAGES + 1e4)
    assert 0.3 < to_numpy(model(1e3 * IMAGES + 1e4, training=True)).std() < 3


@pytest.mark.core
def test_each_layer_that_sees_the_images_is_whitened_and_no_other():
    images = keras.Input((10, 10, 3))
    augmented = layers.RandomRotation(0.5)(images)
    left, right = (layers.Conv2D(2, 3, name=name)(augmented) for name in ("left", "right"))
    late = layers.Conv2D(2, 3, name="late")(layers.Dense(2)(augmented))
    model = keras.Model(images, layers.Conv2D(2, 3, name="sum")(left + right + late))
    found = bases(with_prior(model, IMAGES))
    assert {name for name, basis in found.items() if is_whitened(basis)} == {"left", "right"}


def test_blank_images_and_chance_from_outside_keras_do_not_mislead():
    jitter = layers.Lambda(lambda x: x * np.random.uniform(0.9, 1.1), lambda shape: shape)
    images = np.concatenate([0 * IMAGES, IMAGES])
    for model in (classifier(), keras.Sequential([jitter, *classifier().layers])):
        model(images[:1])
        model = with_prior(model, images)
        assert [is_whitened(basis) for basis in bases(model).values()] == [True, False]
        assert strengths(model)["first"] > strengths(model)["second"]


def test_channels_first_and_a_fixed_batch_size(basis_of_few):
    convolution = layers.Conv2D(4, 5, data_format="channels_first", name="first")
    model = keras.Sequential([keras.Input((3, 10, 10), batch_size=2), convolution])
    found = bases(with_prior(model, np.moveaxis(IMAGES, -1, 1)))
    assert_close(found["first"], basis_of_few)


def test_a_deep_network_without_normalization_keeps_its_signal():
    options = {"padding": "same", "activation": "relu", "kernel_initializer": "he_normal"}
    plain = stack(*(layers.Conv2D(32, 5, **options) for _ in range(12)))
    ratio = np.std(with_prior(plain, IMAGES)(IMAGES)) / np.std(plain(IMAGES))
    assert 0.25 < ratio < 4


def test_a_patch_embedding_sees_all_of_its_patch():
    images = smooth_images(8, 32, 32, 3)
    model = with_prior(stack(layers.Conv2D(8, 16, 16, name="a"), shape=(32, 32, 3)), images)
    weights = np.linalg.norm(bases(model)["a"], axis=1)
    assert weights.min() > 0.2 * weights.max()


@pytest.mark.parametrize(
    "images",
    [
        IMAGES[..., :1].repeat(3, -1),
        IMAGES * [1, 0, 0] + [0, 0, 5],
        IMAGES[:1],
        np.full((2, 10, 10, 3), 200, "uint8"),
        0 * IMAGES,
    ],
    ids=["grey", "constant channels", "one", "flat", "black"],
)
def test_poor_images_stay_finite(images):
    model = with_prior(classifier(), images)
    model.compile("adam", "mse")
    assert np.isfinite(model.train_on_batch(images, np.ones((len(images), 2))))
    assert np.isfinite(model(IMAGES)).all()


class Batches(keras.utils.PyDataset):
    def __init__(self, count):
        super().__init__()
        self.count, self.read = count, []

    @property
    def num_batches(self):
        return self.count

    def __getitem__(self, index):
        self.read.append(index)
        return MANY[20 * index : 20 * index + 20], np.zeros(20)


def dataset(images=MANY):
    return tf.data.Dataset.from_tensor_slices((images, np.zeros(len(images)))).batch(20)


@pytest.mark.core
@pytest.mark.parametrize(
    ("make_images", "total"),
    [
        (lambda: keras.ops.convert_to_tensor(MANY), 1000),
        (dataset, 1000),
        (lambda: dataset().map(lambda x, y: x).repeat(), conversion.ASSUMED_IMAGES),
        (lambda: dataset(MANY[:200]).filter(lambda x, y: True), conversion.FEWEST_IMAGES),
        (lambda: Batches(50), 1000),
        (lambda: Batches(None), conversion.ASSUMED_IMAGES),
    ],
)
def test_every_form_of_images_gives_the_same_basis(make_images, total, basis_of_many, capsys):
    model = with_prior(classifier(), make_images())
    assert ("a guess" in capsys.readouterr().out) == (total == conversion.ASSUMED_IMAGES)
    assert_close(bases(model)["first"], basis_of_many, 0.05)
    assert strengths(model)["first"] == pytest.approx(conversion.NORMALIZED_WEIGHT / total)


def test_only_a_sample_is_read_from_all_over_the_data():
    batches = Batches(50)
    with_prior(classifier(), batches)
    assert (len(batches.read), batches.read[-1]) == (13, 49)
    with_prior(classifier(), np.broadcast_to(IMAGES[0], (10**9, 10, 10, 3)))


@pytest.mark.core
def test_decay_is_strong_only_where_a_normalization_undoes_the_scale():
    def convolution(name, **options):
        return layers.Conv2D(4, 3, padding="same", name=name, **options)

    norm = layers.BatchNormalization
    body = stack(
        *(convolution("direct"), norm()),
        *(convolution("pooled", activation="relu"), layers.MaxPooling2D(), layers.ReLU(), norm()),
        *(convolution("grouped"), layers.GroupNormalization(2)),
        *(convolution("frozen"), norm(trainable=False)),
        *(convolution("bent", activation="tanh"), norm()),
        *(convolution("bent_later"), layers.Activation("sigmoid"), norm()),
        *(convolution("chained"), convolution("last"), layers.LayerNormalization()),
        *(convolution("head"), layers.Flatten(), layers.Dense(2, kernel_initializer="zeros")),
    )
    layers.Dense(1)(body.layers[0].output)  # Another model on a layer's output changes nothing.
    found = strengths(with_prior(body, MANY))
    strong = {name for name, value in found.items() if value > min(found.values())}
    assert strong == {"direct", "pooled", "grouped", "last"}
    assert set(strengths(with_prior(body, MANY, 0.25)).values()) == {0.25}


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[0], r"shape \(None, 10, 10, 3\).*Received: \(8, 10, 3\)"),
        (IMAGES[:0], "at least one image"),
        ((IMAGES, IMAGES[:, 0, 0]), "`images` must be batches of shape"),
        (np.where(IMAGES > 2, np.nan, IMAGES), "must be finite"),
        ("photos", "must be an array.*Received: str"),
        (None, "must be an array"),
        (dataset().unbatch(), "must be batches of shape"),
        (dataset().filter(lambda x, y: False), "at least one image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_are_named(images, message):
    with pytest.raises(ValueError, match=message):
        with_prior(classifier(), images)
