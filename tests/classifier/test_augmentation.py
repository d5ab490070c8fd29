import numpy as np
import pytest

from keras_fbr.classifier.augmentation import Augmentation
from keras_fbr.classifier.invariance import choose_flips, choose_strength
from keras_fbr.data import Split

NOISE = np.random.default_rng(0).integers(60, size=(80, 16, 16, 1), dtype="uint8")
LABELS = np.arange(80) % 2
ROWS, COLUMNS = np.indices((16, 16), "uint8")[..., None]


@pytest.mark.parametrize(
    ("first", "second", "flips", "strength"),
    [
        (0 * ROWS, 0 * ROWS, "all", 1),
        (0 * ROWS, 0 * ROWS + 90, "all", 0),
        (9 * ROWS, 9 * ROWS[::-1], "mirror", 1),
        (90 * (ROWS % 4 // 2), 90 * (COLUMNS % 4 // 2), "none", 1),
        (90 * (ROWS % 3 == 0), 90 * (COLUMNS % 3 == 0), "mirror", 1),
        (9 * COLUMNS, 9 * COLUMNS[:, ::-1], "none", 1),
    ],
)
def test_no_change_turns_one_class_into_another(first, second, flips, strength):
    split = Split(NOISE + np.uint8([first, second])[LABELS], LABELS, [])
    assert (choose_flips(split), choose_strength(split)) == (flips, strength)


@pytest.mark.parametrize(("flips", "corners"), [("none", 1), ("mirror", 2), ("all", 4)])
@pytest.mark.parametrize("shape", [(16, 16, 3), (15, 21, 5)])
def test_only_the_flips_asked_for_are_made(flips, corners, shape):
    images = np.zeros((64, *shape), "float32")
    images[:, : shape[0] // 2, : shape[1] // 2] = 0.5
    changed = Augmentation(flips, 0)(images, np.random.default_rng(0))
    assert (changed.shape, changed.dtype, images.max()) == (images.shape, "float32", 0.5)
    centred = np.indices(shape[:2]) - np.reshape(shape[:2], (2, 1, 1)) / 2
    assert len(np.unique(np.einsum("nhwc,ahw->na", changed, centred) > 0, axis=0)) == corners
