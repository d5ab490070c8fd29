"""Depth from an image and a few measured points: python -m examples.dense.completion depth.png"""

import numpy as np
from keras import layers, ops
from scipy import ndimage

from examples.dense.networks import depth_rivals, three_convolutions
from examples.dense.task import Task, depth_errors, draw, parse_options, train_and_predict
from keras_fbr import Reconstruct

SIDE, MEASURED_SHARE = 48, 0.03


def with_reconstruct(x):
    """The network says where depth is smooth, and the solve spreads the measurements there."""
    features, nearest, is_measured = three_convolutions(x), x[..., 3:4], x[..., 4:]
    field = layers.Conv2D(2, 1, kernel_initializer="zeros")(features)
    weights = 1e-4 + ops.sigmoid(layers.Conv2D(2, 1)(features))
    return Reconstruct()(field, values=nearest, confidence=100 * is_measured, weights=weights)


def scene(rng):
    """Four tilted discs before a wall. Their colours say nothing of their depths."""
    y, x = np.mgrid[:SIDE, :SIDE]
    image, depth = np.zeros((SIDE, SIDE, 3)), np.zeros((SIDE, SIDE))
    for index, distance in enumerate(np.sort(rng.uniform(-2, 2, 5))[::-1]):
        (row, column), tilt = rng.uniform(0, SIDE, 2), rng.normal(0, 0.005, 2)
        inside = np.hypot(y - row, x - column) < (rng.uniform(8, 16) if index else np.inf)
        image[inside] = rng.random(3)
        depth[inside] = (distance + tilt[0] * (y - row) + tilt[1] * (x - column))[inside]
    is_measured = rng.random(depth.shape) < MEASURED_SHARE
    # Every network gets each pixel's nearest measurement, which helps the rivals a great deal.
    nearest = depth[tuple(ndimage.distance_transform_edt(~is_measured, return_indices=True)[1])]
    noisy = image + rng.normal(0, 0.03, image.shape)
    inputs = np.dstack([4 * noisy - 2, nearest, is_measured])
    return inputs.astype("float32"), depth[..., None].astype("float32")


def scenes(count, seed):
    rng = np.random.default_rng(seed)
    return tuple(map(np.stack, zip(*(scene(rng) for _ in range(count)), strict=True)))


def make_task():
    rivals = depth_rivals(lambda features, x: x[..., 3:4] + layers.Conv2D(1, 1)(features))
    networks = {name: (network, 0.003) for name, network in rivals.items()}
    networks["ending in Reconstruct"] = with_reconstruct, 0.01
    splits = scenes(1000, 0), scenes(200, 1), scenes(200, 2)
    # Under an absolute error the rivals would stay at the nearest measurement, and learn nothing.
    return Task(*splits, networks, "mse", depth_errors, steps=1000)


if __name__ == "__main__":
    options, task = parse_options(__doc__), make_task()
    inputs, depth = (array[:2] for array in task.test)
    names = ["three convolutions", "large U-Net", "ending in Reconstruct"]
    maps = {"true depth": depth, **train_and_predict(task, names, options.steps, inputs)}
    images = (inputs[..., :3] + 2) / 4 * (1 - inputs[..., 4:])
    draw(options.picture, "image and points", images, maps)
