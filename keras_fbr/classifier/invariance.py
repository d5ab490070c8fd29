"""Which changes leave an image's class as it is, judged from the training images."""

from collections.abc import Callable, Iterator

import numpy as np

from keras_fbr.data import Split

# For each choice, the axes of a batch that its views reverse.
FLIPS: dict[str, list[list[int]]] = {
    "none": [[]],
    "mirror": [[], [2]],
    "all": [[], [2], [1], [1, 2]],
}
PER_CLASS, MOST_IMAGES, MOST_VALUES = 100, 3000, 2**23
# Images have an orientation if a flip changes those of a class alike. The mean cosine between the
# changes must pass one of these limits, and also be this many times its standard error.
MEAN_CLASS_LIMIT, ONE_CLASS_LIMIT, STANDARD_ERRORS = 0.025, 0.25, 3.5
# The strength is 1 if the class explains the first share of a tone's variance, and 0 at the second.
EXPLAINED_SHARES = 0.35, 0.75


def choose_flips(split: Split) -> str:
    """Return the widest of `FLIPS` under which every class looks like itself."""
    if _is_oriented(_agreement(split, lambda x: x[:, :, ::-1])):
        return "none"
    turns = [_agreement(split, lambda x: x[:, ::-1])]
    if split.images.shape[1] == split.images.shape[2]:
        turns.append(_agreement(split, lambda x: x.swapaxes(1, 2)))
    # Most photographs have an up, so it takes enough images to show that these have none.
    noises = turns[0][:, 1]
    is_sure = len(noises) and np.linalg.norm(noises) / len(noises) < MEAN_CLASS_LIMIT
    return "all" if is_sure and not any(map(_is_oriented, turns)) else "mirror"


def choose_strength(split: Split) -> float:
    """Return 1 where brightness, colour and contrast say little of the class, and 0 where much."""
    tones = [_tones(images) for images in _class_samples(split)]
    spread = np.vstack([x - x.mean(axis=0) for x in tones])
    within = np.square(spread).sum(axis=0) / max(1, len(spread) - len(tones))
    explained = 1 - (within + 1e-8) / (np.vstack(tones).var(axis=0, ddof=1) + 1e-8)
    return round(float(np.interp(explained.max(), EXPLAINED_SHARES, (1, 0))), 1)


def _class_samples(split: Split) -> Iterator[np.ndarray]:
    """Yield some images of each class."""
    labels = np.unique(split.labels)
    count = min(PER_CLASS, MOST_IMAGES // len(labels), MOST_VALUES // split.images[0].size)
    for label in labels:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(split.labels == label))
        yield split.pixels[rows[: max(count, 8)]]


def _tones(images: np.ndarray) -> np.ndarray:
    """Return each image's brightness, colour cast and contrast."""
    colour = images.mean((1, 2), float)
    grey = colour.mean(axis=1, keepdims=True)
    return np.hstack([grey, colour - grey, images.mean(axis=3).std((1, 2))[:, None]])


def _agreement(split: Split, flip: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each class: the mean cosine between its images' changes under a flip, and its noise.

    Where a flipped image is as likely as the original, each change has a random sign.
    """
    results = []
    for images in _class_samples(split):
        changes = _features(images) - _features(flip(images))
        changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-3
        cosines = (changes @ changes.T)[np.triu_indices(len(images), 1)]
        if len(cosines):
            results.append([cosines.mean(), np.linalg.norm(cosines) / len(cosines)])
    return np.reshape(results, (-1, 2))


def _is_oriented(agreement: np.ndarray) -> bool:
    means, noises = agreement.T
    margins = STANDARD_ERRORS * noises
    overall = means.sum() > max(MEAN_CLASS_LIMIT * len(means), np.linalg.norm(margins))
    return bool(overall or (means > np.maximum(ONE_CLASS_LIMIT, margins)).any())


def _features(images: np.ndarray) -> np.ndarray:
    """A thumbnail, and the strength of edges in eight directions: in each ninth, and overall."""
    grey = images.mean(axis=3)
    grey = grey - grey.mean((1, 2), keepdims=True)
    down, right = (np.diff(grey, axis=axis) for axis in (1, 2))
    down, right = down[:, :, 1:] + down[:, :, :-1], right[:, 1:] + right[:, :-1]
    angles = np.arange(8, dtype="float32") * np.pi / 4
    edges = down[..., None] * np.sin(angles) + right[..., None] * np.cos(angles)
    edges = np.maximum(edges, 0) ** 2
    parts = [_pooled(grey[..., None], 6), _pooled(edges, 3) ** 0.5, _pooled(edges, 1) ** 0.5]
    return np.hstack([x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-9) for x in parts])


def _pooled(maps: np.ndarray, cells: int) -> np.ndarray:
    """Sum under a grid of overlapping tents, which a flip maps onto each other."""
    centres = (np.arange(cells) + 0.5) / cells
    rows, columns = (
        np.maximum(1 - cells * np.abs((np.arange(n) + 0.5) / max(n, 1) - centres[:, None]), 0)
        for n in maps.shape[1:3]
    )
    return np.einsum("nhwc,ih,jw->nijc", maps, rows, columns, optimize=True).reshape(len(maps), -1)
