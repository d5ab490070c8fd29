"""Draw what each Green's function layer does to a photograph. Needs scikit-image.

python examples/layer_pictures.py layers.png
"""

import sys

import keras
import numpy as np
from matplotlib.figure import Figure
from skimage import data

from keras_fbr import GI, GID, GIS, LI, GreenFunctionConv, poisson

image = data.camera()[None, ::2, ::2, None] / np.float32(255)
field = keras.ops.convert_to_numpy(poisson.gradient(image, boundary="neumann"))
# What a ReLU layer might pass on: the strong edges, and nothing else.
edges = field * (np.linalg.norm(field, axis=-1, keepdims=True) > 0.15)
laplacian = poisson.divergence(edges, boundary="neumann")
broken = edges * (np.arange(256) % 32 < 20)[:, None, None]
texture = data.brick()[None, ::2, ::2, None] / np.float32(255)
unmixed = {"mix": None, "boundary": "neumann"}

columns = [
    ("the photograph", image, "GreenFunctionConv", GreenFunctionConv()(image)),
    ("its strong edges: Laplacian", laplacian, "LI", LI(**unmixed)(laplacian)),
    ("its strong edges: field", edges, "GI", GI(**unmixed)(edges)),
    ("that field, with gaps", broken, "GID", GID(**unmixed)(broken)),
    ("a texture, and the field", texture, "GIS", GIS(**unmixed)(np.block([texture, edges]))),
]


def show(axes, title: str, tensor) -> None:
    pixels = keras.ops.convert_to_numpy(tensor)[0]
    if pixels.shape[-1] == 2:  # A field: x in red and y in blue, on a scale that shows weak parts.
        x, y = np.moveaxis(np.tanh(25 * pixels), -1, 0)
        axes.imshow(0.5 + np.stack([x, (x + y) / 2, y], -1) / 2)
    else:
        low, high = np.percentile(pixels, [1, 99])
        axes.imshow(pixels[..., 0], cmap="gray", vmin=low, vmax=high)
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


figure = Figure(figsize=(11, 4.8), layout="constrained")
for (top, bottom), (source, x, name, y) in zip(figure.subplots(2, 5).T, columns, strict=True):
    show(top, source, x)
    show(bottom, f"↓ {name}", y)
figure.savefig(sys.argv[1], dpi=90)
