"""Kernels that learn in a filter bank's coordinates."""

from keras_fbr.prior.conversion import with_prior
from keras_fbr.prior.layer import Prior

__all__ = ["Prior", "with_prior"]
