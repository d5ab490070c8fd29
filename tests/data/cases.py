from pathlib import Path

import numpy as np
from PIL import Image


def make_folder(root, counts):
    """Write noise images, whose red channel is 40 times the number of their folder."""
    rng = np.random.default_rng(list(str(root).encode()))
    for number, (name, count) in enumerate(counts.items()):
        Path(root, name).mkdir(parents=True)
        for index in range(count):
            pixels = rng.integers(256, size=(8, 8, 3), dtype="uint8")
            pixels[..., 0] = 40 * number % 256
            Image.fromarray(pixels).save(Path(root, name, f"{index}.png"))


def sizes(data):
    return len(data.train), len(data.validation), len(data.test)


def by_name(data):
    """Each image's pixels in 0..1 and its class, by its name."""
    return {
        name: (split.pixels[index], data.class_names[split.labels[index]])
        for split in (data.train, data.validation, data.test)
        for index, name in enumerate(split.names)
    }
