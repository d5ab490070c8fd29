"""Penalties on kernels."""

from keras_fbr.regularizers.combined import Combined
from keras_fbr.regularizers.fbr import FBR
from keras_fbr.regularizers.orthogonality import Orthogonality

__all__ = ["FBR", "Combined", "Orthogonality"]
