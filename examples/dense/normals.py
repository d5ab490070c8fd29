"""Depth from noisy surface normals: python -m examples.dense.normals normals.png"""

import numpy as np
from keras import layers

from examples.dense.networks import depth_rivals, three_convolutions
from examples.dense.task import Task, depth_errors, draw, parse_options, train_and_predict
from keras_fbr import GIS

SIDE = 48


def with_gis(normals):
    return GIS(1, boundary="neumann")(three_convolutions(normals))


def surfaces(count, seed):
    """Eight hills and hollows on a tilted plane. Depth is in pixels, and has zero mean."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:SIDE, :SIDE]
    row, column = rng.uniform(0, SIDE, (2, 8, count, 1, 1))
    radius = rng.uniform(3, 12, (8, count, 1, 1))
    height = radius * rng.uniform(-1, 1, radius.shape)
    hills = height * np.exp(-((y - row) ** 2 + (x - column) ** 2) / (2 * radius**2))
    tilt = rng.normal(0, 0.1, (2, count, 1, 1))
    depth = hills.sum(0) + tilt[0] * y + tilt[1] * x
    along_y, along_x = np.gradient(depth, axis=(1, 2))
    normals = np.stack([-along_x, -along_y, np.ones_like(depth)], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    normals += rng.normal(0, 0.1, normals.shape)
    depth -= depth.mean((1, 2), keepdims=True)
    return normals.astype("float32"), depth[..., None].astype("float32")


def make_task():
    rivals = depth_rivals(lambda features, _: layers.Conv2D(1, 1)(features))
    networks = {name: (rivals[name], 0.001 if name == "large U-Net" else 0.009) for name in rivals}
    networks["ending in GIS"] = with_gis, 0.003
    splits = surfaces(1000, 0), surfaces(200, 1), surfaces(200, 2)
    return Task(*splits, networks, "mse", depth_errors, steps=1500)


if __name__ == "__main__":
    options, task = parse_options(__doc__), make_task()
    normals, depth = (array[:2] for array in task.test)
    names = ["three convolutions", "large U-Net", "ending in GIS"]
    maps = {"true depth": depth, **train_and_predict(task, names, options.steps, normals)}
    draw(options.picture, "noisy normals", 0.5 + normals / 2, maps)
