"""Filter banks, as NumPy arrays of shape `(count, *size)`.

Saved models refer to the analytic families by name, so their filters must never change.
"""

from keras_fbr.banks.dct import dct
from keras_fbr.banks.gabor import gabor
from keras_fbr.banks.gaussian import gaussian
from keras_fbr.banks.learned import from_model, vgg16
from keras_fbr.banks.leung_malik import leung_malik
from keras_fbr.banks.lookup import Bank, get

__all__ = ["Bank", "dct", "from_model", "gabor", "gaussian", "get", "leung_malik", "vgg16"]
