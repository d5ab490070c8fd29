"""The salient object of a photograph: python -m examples.dense.saliency ECSSD saliency.png

ECSSD is a folder with `images/NAME.jpg` and `masks/NAME.png`. The picture needs scikit-image.
"""

from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image
from scipy.special import expit
from skimage import data

from examples.dense.networks import normalized, u_net
from examples.dense.task import Task, draw, parse_options, train_and_predict
from keras_fbr import GID

SIDE = 64


def residual(x, layer):
    return x + layers.Conv2D(x.shape[-1], 1)(normalized(layer(x)))


def gid_block(x):
    return residual(x, GID())


def depthwise_block(x):
    mix, depthwise = layers.Conv2D(x.shape[-1], 1), layers.DepthwiseConv2D(7, padding="same")
    return residual(x, lambda x: depthwise(mix(x)))


def network(images, **options):
    return layers.Conv2D(1, 1)(u_net(4 * images - 2, **options))


def pixels(image, mode="RGB"):
    return np.atleast_3d(image.convert(mode).resize((SIDE, SIDE))) / np.float32(255)


def mean_iou(masks, logits):
    truth, found = masks > 0.5, logits > 0
    both, either = (x.sum((1, 2, 3)) for x in (truth & found, truth | found))
    return {"IoU %": float(100 * np.mean(both / either))}


def make_task(folder):
    files = sorted(Path(folder).glob("images/*.jpg"))
    files = np.random.default_rng(0).permutation(files)
    images = np.stack([pixels(Image.open(file)) for file in files])
    masks = np.stack(
        [pixels(Image.open(Path(folder, "masks", f"{f.stem}.png")), "L") for f in files]
    )
    ends = [len(files) * 6 // 10, len(files) * 8 // 10]
    train, validation, test = zip(np.split(images, ends), np.split(masks, ends), strict=True)
    mirrored = tuple(np.concatenate([array, array[:, :, ::-1]]) for array in train)
    networks = {
        "shallow U-Net": (partial(network, poolings=2), 0.003),
        "with 7×7 depthwise": (partial(network, poolings=2, block=depthwise_block), 0.009),
        "deep U-Net": (partial(network, poolings=4), 0.003),
        "with GID": (partial(network, poolings=2, block=gid_block), 0.027),
    }
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    return Task(mirrored, validation, test, networks, loss, mean_iou, steps=1000)


if __name__ == "__main__":
    options = parse_options(__doc__, "ecssd")
    photographs = np.stack([pixels(Image.fromarray(x)) for x in (data.coffee(), data.astronaut())])
    names = ["shallow U-Net", "with GID"]
    logits = train_and_predict(make_task(options.ecssd), names, options.steps, photographs)
    draw(options.picture, "photograph", photographs, {k: expit(v) for k, v in logits.items()})
