"""`regularize`: a penalty for a model that is already built."""

from keras_fbr.attach.regularize import Outcome, regularize

__all__ = ["Outcome", "regularize"]
