"""The ordinary parts of the networks."""

from keras import activations, layers

WIDTH = 16


def three_convolutions(x, large_kernel=None):
    for index in range(3):
        if large_kernel and index == 2:
            x = x + layers.DepthwiseConv2D(large_kernel, padding="same")(x)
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
