"""Time and check the gradient-domain edits of examples/editing.py beside other libraries'.

    python -m benchmarks.editing

It needs scikit-image, OpenCV and pie-torch. Errors in cloning are from SciPy's sparse direct solve.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import pietorch
import tensorflow as tf
import torch
from scipy import sparse
from skimage import data, transform

from benchmarks.reconstruct import direct, multigrid
from benchmarks.timing import label, median_times, print_header, print_row
from keras_fbr import poisson

SIDES = (128, 300, 1024)
Calls = dict[str, Callable[[], np.ndarray]]


def cloning(image: np.ndarray) -> tuple[Calls, np.ndarray]:
    target, side = image.astype("uint8"), len(image)
    source = 40 + target[::-1]
    mask = np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) < 0.9
    second = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    laplacian, inside = sparse.kronsum(second, second).tocsr(), mask.ravel()

    def by_matrix(solver: Callable) -> np.ndarray:
        rows, change = laplacian[inside], (image - source).reshape(-1, 3)
        inverse = solver(rows[:, inside], 1e-3)
        change[inside] = np.transpose([inverse(b) for b in (-rows[:, ~inside] @ change[~inside]).T])
        return (source + change.reshape(image.shape)).clip(0, 255)

    graph, tensors = tf.function(poisson.clone), [tf.constant(x) for x in (source, target, mask)]
    blender, corner = pietorch.CachedPoissonBlender(), torch.tensor([0, 0])
    torch_tensors = [torch.tensor(x, dtype=torch.float32) for x in (target, source, mask)]
    calls = {
        "ours, `tf.function`": lambda: graph(*tensors).numpy(),
        "ours, eager": lambda: poisson.clone(source, target, mask).numpy(),
        "SciPy": partial(by_matrix, direct),
        "PyAMG": partial(by_matrix, multigrid),
        "OpenCV": lambda: cv2.seamlessClone(
            source, target, 255 * mask.astype("uint8"), (side // 2, side // 2), cv2.NORMAL_CLONE
        ),
        "pie-torch": lambda: blender.blend(*torch_tensors, corner, False, channels_dim=2).numpy(),
    }
    return calls, by_matrix(direct)


def main() -> None:
    photograph = data.retina()[200:1200, 200:1200]
    images = [np.round(200 * transform.resize(photograph, (n, n))).astype("float32") for n in SIDES]
    cases = [cloning(image) for image in images]
    print_header("cloning: ms (largest error in grey levels)", *cases[0][0])
    for calls, image in cases:
        times = median_times(calls, rounds=3)
        errors = {name: np.abs(call() - image).max() for name, call in calls.items()}
        print_row([label(image.shape), *(f"{times[n]:.3g} ({errors[n]:.2g})" for n in calls)])


if __name__ == "__main__":
    main()
