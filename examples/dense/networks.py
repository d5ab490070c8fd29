"""The ordinary parts of the networks."""

import numpy as np
from keras import activations, layers, ops

WIDTH = 16


class LargeDepthwise(layers.DepthwiseConv2D):
    """The same on square maps by banded matrices, which a CPU trains about ten times as fast."""

    def call(self, x):
        size = self.kernel_size[0]
        shifts = np.float32([np.eye(x.shape[1], k=size // 2 - tap) for tap in range(size)])
        bands = ops.einsum("ijc,jvw->civw", self.kernel[..., 0], shifts)
        rows = ops.einsum("iuh,cbuv->cbhiv", shifts, ops.transpose(x, (3, 0, 1, 2)))
        return ops.einsum("cbhiv,civw->bhwc", rows, bands) + self.bias


def three_convolutions(x, large_kernel=None):
    for index in range(3):
        if large_kernel and index == 2:
            x = x + LargeDepthwise(large_kernel, padding="same")(x)
        x = layers.Conv2D(WIDTH, 3, padding="same", activation="relu")(x)
    return x


def normalized(x):
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def u_net(x, poolings, block=lambda x: x, after=normalized, width=WIDTH):
    """`block` follows each level's convolution on the way down, and `after` each convolution."""

    def convolution(x):
        return after(layers.Conv2D(width, 3, padding="same")(x))

    x = block(convolution(x))
    if poolings:
        lower = u_net(layers.MaxPooling2D()(x), poolings - 1, block, after, min(2 * width, 64))
        lower = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(width, 1)(lower))
        x = layers.Concatenate()([x, lower])
    return convolution(x)


def depth_rivals(head):
    """`head` takes the features and the input."""
    return {
        "three convolutions": lambda x: head(three_convolutions(x), x),
        "with a 15×15 depthwise": lambda x: head(three_convolutions(x, 15), x),
        "small U-Net": lambda x: head(u_net(x, poolings=2, after=activations.relu, width=8), x),
        "large U-Net": lambda x: head(u_net(x, poolings=4, after=activations.relu), x),
    }
