"""`regularize`: a penalty for a model that is already built."""

from keras_fbr.attach.in_place import regularize
from keras_fbr.attach.outcome import Outcome

__all__ = ["Outcome", "regularize"]
