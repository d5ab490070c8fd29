"""Green's function layers (Beaini, Achiche and Raison, arXiv:2003.05182)."""

from keras_fbr.layers.green_function_conv import GreenFunctionConv
from keras_fbr.layers.integration import GI, GID, GIS, LI
from keras_fbr.layers.reconstruct import Reconstruct

__all__ = ["GI", "GID", "GIS", "LI", "GreenFunctionConv", "Reconstruct"]
