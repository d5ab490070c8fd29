"""The papers' networks: uncompiled Functional models from pixels in 0..1 to logits."""

from keras_fbr.models.inception_network import inception
from keras_fbr.models.plain_networks import baseline_cnn, mnist_cnn
from keras_fbr.models.resnet import resnet50

__all__ = ["baseline_cnn", "inception", "mnist_cnn", "resnet50"]
