"""Labelled images as people have them, read into splits that a model can train on."""

from keras_fbr.data.loading import Data, Split, load_data

__all__ = ["Data", "Split", "load_data"]
