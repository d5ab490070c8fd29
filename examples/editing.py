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
    return poisson.integrate(field) + mean


def main(picture):
    cat, coffee = data.chelsea()[None], data.coffee()[None]
    field = ops.convert_to_numpy(poisson.gradient(cat))
    rebuilt = ops.convert_to_numpy(rebuild(field, cat.mean((1, 2)).astype("float32")))
    print(f"Rebuilt to within {np.abs(rebuilt - cat).max():.3f} of 255 grey levels")

    eye, window = cat[:, 72:162, 118:228], np.s_[:, 100:190, 233:343]
    mask = np.hypot(*np.ogrid[-1:1:90j, -1:1:110j]) < 0.9
    pasted, cloned = coffee.copy(), coffee.copy()
    pasted[window] = np.where(mask[..., None], eye, coffee[window])
    cloned[window] = ops.convert_to_numpy(poisson.clone(eye, coffee[window], mask))

    panels = {
        "a gradient (along x)": 128 + 4 * field[..., :3],
        "the photograph, rebuilt from it": rebuilt,
        "its eye, pasted": pasted[:, 20:260, 110:470],
        "its eye, cloned": cloned[:, 20:260, 110:470],
    }
    figure = Figure(figsize=(11, 2.2), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow((image[0] / 255).clip(0, 1))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1])
