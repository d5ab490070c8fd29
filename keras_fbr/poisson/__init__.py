"""The Green's function operators as plain, differentiable functions on tensors."""

from keras_fbr.poisson.cloning import clone
from keras_fbr.poisson.functions import divergence, gradient, integrate, project, solve
from keras_fbr.poisson.reconstruction import reconstruct

__all__ = ["clone", "divergence", "gradient", "integrate", "project", "reconstruct", "solve"]
