"""`regularize`: a penalty for a model that is already built."""

from keras_fbr.attach.in_place import Outcome, regularize

__all__ = ["Outcome", "regularize"]
