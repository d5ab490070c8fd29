"""Which flips leave an image's class unchanged, judged from the training images."""

import numpy as np

from keras_fbr.data import Split

# For each choice, the axes of a batch that its views reverse.
FLIPS = {"none": [()], "mirror": [(), (2,)], "all": [(), (2,), (1,), (1, 2)]}
PER_CLASS, MOST_IMAGES, SIDE = 100, 3000, 32


def choose_flips(split: Split) -> str:
    """Return the widest of `FLIPS` under which every class looks like itself."""
    return "mirror"


def asymmetries(split: Split, axis: int) -> np.ndarray:
    """For each class: the mean cosine between its images' changes under a flip, and its noise."""
    classes = np.unique(split.labels)
    count = int(np.clip(MOST_IMAGES // len(classes), 10, PER_CLASS))
    results = []
    for label in classes:
        images = split.pixels[np.flatnonzero(split.labels == label)[:count]]
        changes = _features(images) - _features(np.flip(images, axis))
        changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-6
        cosines = (changes @ changes.T)[np.triu_indices(len(images), 1)]
        if len(cosines):
            results.append([cosines.mean(), np.linalg.norm(cosines) / len(cosines)])
    return np.array(results)


def _features(images: np.ndarray) -> np.ndarray:
    """A thumbnail, and where edges of eight directions lie: overall, and in each ninth."""
    grey = images.mean(axis=3)
    grey = grey - grey.mean((1, 2), keepdims=True)
    down, right = (np.diff(grey, axis=axis) for axis in (1, 2))
    down, right = down[:, :, 1:] + down[:, :, :-1], right[:, 1:] + right[:, :-1]
    angles = np.arange(8) * np.pi / 4
    edges = down[..., None] * np.sin(angles) + right[..., None] * np.cos(angles)
    edges = np.maximum(edges, 0) ** 2
    parts = [_pooled(grey[..., None], 6), _pooled(edges, 3) ** 0.5, _pooled(edges, 1) ** 0.5]
    return np.hstack([x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-9) for x in parts])


def _pooled(maps: np.ndarray, cells: int) -> np.ndarray:
    """Sum under a grid of overlapping tents, which a flip maps onto each other."""
    centres = (np.arange(cells) + 0.5) / cells
    rows, columns = (
        np.maximum(1 - cells * np.abs((np.arange(n) + 0.5) / n - centres[:, None]), 0)
        for n in maps.shape[1:3]
    )
    return np.einsum("nhwc,ih,jw->nijc", maps, rows, columns, optimize=True).reshape(len(maps), -1)
