"""The Green's function operators as plain, differentiable functions on tensors."""

from keras_fbr.poisson.functions import divergence, gradient, integrate, project, solve

__all__ = ["divergence", "gradient", "integrate", "project", "solve"]
