"""Find out whether these methods help a model on your own images."""

from keras_fbr.data.pixels import read_image
from keras_fbr.experiments.arms import Arm
from keras_fbr.experiments.comparison import Comparison, compare
from keras_fbr.experiments.sample import fashion_sample
from keras_fbr.experiments.small_cnn import small_cnn
from keras_fbr.runs.recipe import Recipe, shift, shift_and_flip

__all__ = [
    "Arm",
    "Comparison",
    "Recipe",
    "compare",
    "fashion_sample",
    "read_image",
    "shift",
    "shift_and_flip",
    "small_cnn",
]
