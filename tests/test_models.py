import keras
import numpy as np
import pytest

from keras_fbr import FBR, GID
from keras_fbr.models import baseline_cnn, inception, mnist_cnn


def of_type(model, kind):
    return [layer for layer in model.layers if isinstance(layer, kind)]


def convolutions(model):
    return [
        (layer.filters, layer.kernel_size[0], layer.kernel_regularizer is not None)
        for layer in of_type(model, keras.layers.Conv2D)
    ]


def test_baseline_cnn_regularizes_its_first_four_convolutions():
    model = baseline_cnn((32, 32, 3), 10, FBR())
    expected = [(32, 7, True)] * 2 + [(64, 5, True)] * 2 + [(128, 3, False)] * 2
    assert convolutions(model) == expected
    assert model(np.zeros((2, 32, 32, 3))).shape == (2, 10)
    assert len(model.losses) == 4


def test_baseline_cnn_options():
    narrow = baseline_cnn((32, 32, 3), 10, width=0.5, first_kernel_size=11)
    assert convolutions(narrow)[:3] == [(16, 11, False), (16, 7, False), (32, 5, False)]
    small = baseline_cnn((128, 128, 3), 101, small_kernels=True, extra_pools=True)
    assert {size for _, size, _ in convolutions(small)} == {3}
    assert small.get_layer("flatten").input.shape == (None, 4, 4, 128)


def test_mnist_cnn_has_the_papers_size():
    model = mnist_cnn(regularizer=FBR())
    assert [regularized for *_, regularized in convolutions(model)] == [True] * 3 + [False] * 2
    assert round(model.count_params() / 1e6, 2) == 0.61


@pytest.mark.parametrize(("head", "features"), [("pool", 128), ("flatten", 7 * 7 * 128)])
def test_inception_differs_only_by_its_gid_layers(head, features):
    with_gid, without = inception(head=head), inception(gid=False, head=head)
    shapes = [layer.output.shape[1:] for layer in of_type(with_gid, GID)]
    assert shapes == [(28, 28, 64), (14, 14, 128)]
    assert with_gid.count_params() - without.count_params() == 64**2 + 128**2
    assert with_gid.get_layer("logits").kernel.shape == (features, 10)
    scaled = inception(gid=lambda: GID(mix="scale"), head=head)
    assert scaled.count_params() - without.count_params() == 64 + 128


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: baseline_cnn((28, 28), 10), "height, width and channels"),
        (lambda: baseline_cnn((28, 28, 1), 10, extra_pools=True), "at least 32 pixels"),
        (lambda: baseline_cnn((28, 28, 1), 10, width=0), "`width`"),
        (lambda: baseline_cnn((3, 32, 32), 10), "reads it as height, width and channels"),
        (lambda: baseline_cnn((None, None, 3), 10), "must be known"),
        (lambda: baseline_cnn((32, 32, 3), 10, small_kernels=True, first_kernel_size=5), "leave"),
        (lambda: mnist_cnn(classes=0), "`classes`"),
        (lambda: inception(head="dense"), "`head`"),
        (lambda: inception(gid=GID()), "a new layer for each module"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
