"""The suite's arms. Each rival has L2 on every convolution, 1×1 ones included."""

import keras
import numpy as np

from keras_fbr import regularize, with_prior
from keras_fbr.banks import Bank
from keras_fbr.experiments import Arm
from keras_fbr.experiments.arms import STANDARD_ARMS, NewModel
from keras_fbr.kernels import find_kernels, spatial_kernels
from keras_fbr.prior import probes, whitening


def l2(new_model: NewModel, strength: float) -> keras.Model:
    return _decayed(new_model(), strength)


def l2_from_bank(new_model: NewModel, strength: float) -> keras.Model:
    model = new_model()
    regularize(model, "l2", initialize=True, verbose=False)
    return _decayed(model, strength)


def harmonic(new_model: NewModel, strength: float) -> keras.Model:
    """The network of Ulicny, Krylov and Dahyot (arXiv:1812.03205).

    Kernels are coefficients of DCT filters of unit L1 norm. The first layer's responses are
    scaled to unit variance, here once from the images and alike for all channels.
    """
    model = with_prior(new_model(), new_model.images, strength, verbose=False)
    kernels = spatial_kernels(model)
    images = new_model.images[:: 1 + len(new_model.images) // 256]
    inputs = dict(probes.kernel_inputs(model, kernels[:1], [images]))
    for kernel in kernels:
        filters = Bank("dct").directions(kernel.size).T
        scales = np.abs(filters).sum(axis=0)
        if kernel in inputs:
            scales = (whitening.patches(kernel, inputs[kernel]) @ filters).std(axis=0)
        assert kernel.coordinates
        kernel.coordinates.basis.assign(filters / scales)
    return model


def _decayed(model: keras.Model, strength: float) -> keras.Model:
    for kernel in find_kernels(model):
        kernel.variable.regularizer = keras.regularizers.L2(strength)
    return model


# A rival's strength here only marks it as tuned. Each task says where the search starts.
RIVALS = [Arm("l2", l2, 1.0), Arm("l2+init", l2_from_bank, 1.0), Arm("harmonic", harmonic, 1.0)]
ARMS = {arm.name: arm for arm in [*RIVALS, STANDARD_ARMS["prior"]]}
