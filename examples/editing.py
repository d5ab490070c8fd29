"""Rebuild a photograph from its gradient, and clone one into another. Needs scikit-image.

python examples/editing.py editing.png
"""

import sys

import numpy as np
from keras import ops
from matplotlib.figure import Figure
from skimage import data

from keras_fbr import poisson


def rebuild(field, mean):
    return poisson.integrate(field, boundary="neumann") + mean


def clone(source, target, mask):
    """Give `target` the gradient of `source` where `mask` is 1, and keep its outermost pixels.

    All are `(batch, height, width, channels)`; the mask has one channel.
    """
    field = mask * poisson.gradient(source - target, boundary="neumann")
    laplacian = poisson.divergence(field, boundary="neumann")[:, 1:-1, 1:-1]
    change = poisson.solve(laplacian, boundary="dirichlet")
    return target + ops.pad(change, [(0, 0), (1, 1), (1, 1), (0, 0)])


def main(picture):
    cat, coffee = (image[None] / np.float32(255) for image in (data.chelsea(), data.coffee()))
    field = ops.convert_to_numpy(poisson.gradient(cat, boundary="neumann"))
    rebuilt = ops.convert_to_numpy(rebuild(field, cat.mean((1, 2), float).astype("float32")))
    print(f"Rebuilt to within {255 * np.abs(rebuilt - cat).max():.3f} of 255 grey levels")

    eye, window = cat[:, 72:162, 118:228], np.s_[:, 100:190, 233:343]
    y, x = np.ogrid[-1:1:90j, -1:1:110j]
    mask = (np.hypot(y, x) < 0.9)[None, ..., None].astype("float32")
    pasted, cloned = coffee.copy(), coffee.copy()
    pasted[window] = np.where(mask, eye, coffee[window])
    cloned[window] = ops.convert_to_numpy(clone(eye, coffee[window], mask))

    panels = {
        "a gradient (along x)": 0.5 + 4 * field[..., :3],
        "the photograph, rebuilt from it": rebuilt,
        "its eye, pasted": pasted[:, 20:260, 110:470],
        "its eye, cloned": cloned[:, 20:260, 110:470],
    }
    figure = Figure(figsize=(11, 2.2), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(image[0].clip(0, 1))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])
