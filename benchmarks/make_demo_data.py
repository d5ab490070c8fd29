"""Draw the samples that ship with the package.

python -m benchmarks.make_demo_data eurosat EUROSAT_FOLDER
python -m benchmarks.make_demo_data fashion /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

from keras_fbr.data.pixels import PixelRule
from keras_fbr.experiments.sample import EUROSAT, FASHION

FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def read(folder, prefix):
    def values(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), "uint8", offset=header)

    images = values(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images, values(f"{prefix}-labels-idx1-ubyte.gz", 8)


def take(splits):
    """Each split is a range of every class's images, in the order of the files."""
    arrays = {}
    for split, ((images, labels), start, stop) in splits.items():
        chosen = np.sort([np.flatnonzero(labels == c)[start:stop] for c in range(10)], axis=None)
        arrays |= {f"x_{split}": images[chosen], f"y_{split}": labels[chosen]}
    return arrays


def fashion(folder):
    train, test = read(folder, "train"), read(folder, "t10k")
    splits = {"train": (train, 0, 100), "val": (train, 100, 150), "test": (test, 0, 200)}
    return FASHION, take(splits) | {"class_names": np.array(FASHION_CLASSES.split(","))}


def eurosat(folder):
    paths = sorted(folder.glob("*/*.jpg"))
    names, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    pairs = np.stack([PixelRule((32, 32, 3)).read(path) for path in paths]), labels.astype("uint8")
    splits = {"train": (pairs, 0, 50), "val": (pairs, 50, 70), "test": (pairs, 70, 130)}
    return EUROSAT, take(splits) | {"class_names": names}


def main():
    makers = {"eurosat": eurosat, "fashion": fashion}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sample", choices=makers)
    parser.add_argument("folder", type=Path, help="EuroSAT's class folders, or four IDX files")
    options = parser.parse_args()
    target, arrays = makers[options.sample](options.folder)
    np.savez_compressed(target, **arrays)
    print(f"Wrote {target.name}: {target.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
