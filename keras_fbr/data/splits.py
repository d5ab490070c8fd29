"""Which images are learned from, and which are held out."""

import numpy as np

from keras_fbr.data.source import Source

# For each of our splits, the source's split that it comes from, and ascending indices into that.
ChosenImages = dict[str, tuple[str, np.ndarray]]

HELD_OUT_SHARE = 0.2
# Validation runs after every epoch, so it follows the training set's size within these bounds.
VALIDATION_BOUNDS = (1000, 5000)


def three_ways(
    source: Source, per_class: int | None, bounds: tuple[int, int] = VALIDATION_BOUNDS
) -> ChosenImages:
    """Choose the images to test on, to tune on and to train on."""
    # Given one held-out split, whatever its name, we score on it and tune on a part of train.
    given = [split for split in ("test", "validation") if split in source.labels]
    chosen = {
        name: _whole(source, origin)
        for name, origin in zip(("test", "validation"), given, strict=False)
    }
    pools = _shuffled_classes(source)
    if "test" not in chosen:
        chosen["test"] = _hold_out(pools, HELD_OUT_SHARE)
    if "validation" not in chosen:
        chosen["validation"] = _hold_out(pools, _validation_share(pools, per_class, bounds))
    return chosen | {"train": _from_train([pool[:per_class] for pool in pools])}


def as_given(source: Source, per_class: int | None) -> ChosenImages:
    """Keep the source's own splits. If it holds nothing out, validate on a part of train."""
    chosen = {
        name: _whole(source, name) for name in ("test", "validation") if name in source.labels
    }
    pools = _shuffled_classes(source)
    if not chosen:
        share = _validation_share(pools, per_class, VALIDATION_BOUNDS)
        chosen["validation"] = _hold_out(pools, share)
    return chosen | {"train": _from_train([pool[:per_class] for pool in pools])}


def _whole(source: Source, split: str) -> tuple[str, np.ndarray]:
    return split, np.flatnonzero(source.labels[split] >= 0)


def _shuffled_classes(source: Source) -> list[np.ndarray]:
    rng, labels = np.random.default_rng(0), source.labels["train"]
    return [rng.permutation(np.flatnonzero(labels == c)) for c in range(len(source.class_names))]


def _validation_share(
    pools: list[np.ndarray], per_class: int | None, bounds: tuple[int, int]
) -> float:
    limit = np.clip(sum(len(pool[:per_class]) for pool in pools), *bounds)
    return min(HELD_OUT_SHARE, limit / sum(map(len, pools)))


def _hold_out(pools: list[np.ndarray], share: float) -> tuple[str, np.ndarray]:
    """Take a share of each class out of `pools`: at least one image, but never its last."""
    counts = [min(len(pool) - 1, max(1, round(share * len(pool)))) for pool in pools]
    if not any(counts):
        raise ValueError(
            "There are too few images to train on some and hold others out. At least one class "
            "needs 3 or more."
        )
    taken = [pool[:count] for pool, count in zip(pools, counts, strict=True)]
    pools[:] = [pool[count:] for pool, count in zip(pools, counts, strict=True)]
    return _from_train(taken)


def _from_train(parts: list[np.ndarray]) -> tuple[str, np.ndarray]:
    return "train", np.sort(np.concatenate(parts))
