"""Time and check the gradient-domain edits of examples/editing.py beside other libraries'.

    python -m benchmarks.editing

It needs scikit-image, OpenCV and pie-torch. The source to clone is the target made brighter, so
that every method's exact answer is the target, however it trims its mask.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import pietorch
import tensorflow as tf
import torch
from scipy import fft
from skimage import data, transform

from benchmarks.timing import median_times, print_header, print_row
from examples.editing import clone, rebuild
from keras_fbr import poisson

SIDES = (100, 300, 1000)
Calls = dict[str, Callable[[], np.ndarray]]


def scipy_solver(shape: tuple[int, ...], dirichlet: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a solve by the DST-I or the DCT-II, with its spectrum made beforehand."""
    rows, columns = (
        2 * np.cos(np.pi * (np.arange(n) + dirichlet) / (n + dirichlet)) - 2 for n in shape[:2]
    )
    total = (rows[:, None] + columns)[..., None]
    green = (1 / np.where(total == 0, np.inf, total)).astype("float32")
    forward, inverse = (fft.dstn, fft.idstn) if dirichlet else (fft.dctn, fft.idctn)
    options = {"type": 1 if dirichlet else 2, "axes": (0, 1), "workers": -1}
    return lambda laplacian: inverse(forward(laplacian, **options) * green, **options)


def cloning(target: np.ndarray) -> Calls:
    source, side = target + 40, len(target)
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    mask = (np.hypot(y, x) < 0.9)[..., None].astype("float32")
    solve = scipy_solver((side - 2, side - 2), dirichlet=True)

    def by_scipy(source: np.ndarray) -> np.ndarray:
        change, result = source - target, target.copy()
        along_x, along_y = (
            mask[:, :-1] * np.diff(change, axis=1),
            mask[:-1] * np.diff(change, axis=0),
        )
        result[1:-1, 1:-1] += solve(
            np.diff(along_x[1:-1], axis=1) + np.diff(along_y[:, 1:-1], axis=0)
        )
        return result

    # A constant change leaves these two nothing to solve, so they are also checked on a real one.
    other = source[::-1].copy()
    ours = np.asarray(clone(other[None], target[None], mask[None]))[0]
    print(
        f"Cloning at {side}: ours and SciPy's differ by {np.abs(ours - by_scipy(other)).max():.2g}"
    )

    graph, tensors = tf.function(clone), [tf.constant(a[None]) for a in (source, target, mask)]
    bytes_ = [array.astype("uint8") for array in (source, target, 255 * mask)]
    blender, corner = pietorch.CachedPoissonBlender(), torch.tensor([0, 0])
    torch_tensors = [torch.tensor(array) for array in (target, source, mask[..., 0])]
    return {
        "ours, `tf.function`": lambda: graph(*tensors).numpy()[0],
        "ours, eager": lambda: clone(*tensors).numpy()[0],
        "SciPy": partial(by_scipy, source),
        "OpenCV": lambda: cv2.seamlessClone(
            *bytes_[:2], bytes_[2].copy(), (side // 2, side // 2), cv2.NORMAL_CLONE
        ),
        "pie-torch": lambda: blender.blend(*torch_tensors, corner, False, channels_dim=2).numpy(),
    }


def rebuilding(image: np.ndarray) -> Calls:
    field, mean = poisson.gradient(image[None], boundary="neumann"), image.mean((0, 1), float)
    along_x, along_y = np.split(field.numpy()[0], 2, axis=-1)
    graph, mean = tf.function(rebuild), mean.astype("float32")
    solve, zero = scipy_solver(image.shape, dirichlet=False), np.float32(0)
    return {
        "ours, `tf.function`": lambda: graph(field, mean).numpy()[0],
        "ours, eager": lambda: rebuild(field, mean).numpy()[0],
        "SciPy": lambda: (
            mean
            + solve(np.diff(along_x, axis=1, prepend=zero) + np.diff(along_y, axis=0, prepend=zero))
        ),
    }


def main() -> None:
    photograph = data.retina()[200:1200, 200:1200]
    images = [np.round(200 * transform.resize(photograph, (n, n))).astype("float32") for n in SIDES]
    for title, make in {"cloning": cloning, "rebuilding": rebuilding}.items():
        cases = [make(image) for image in images]
        print_header(f"{title}: ms (largest error in grey levels)", *cases[0])
        for image, calls in zip(images, cases, strict=True):
            times = median_times(calls)
            errors = {name: np.abs(call() - image).max() for name, call in calls.items()}
            print_row(
                [
                    f"{len(image)}×{len(image)}×3",
                    *(f"{times[n]:.3g} ({errors[n]:.1g})" for n in calls),
                ]
            )


if __name__ == "__main__":
    main()
