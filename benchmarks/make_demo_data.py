"""Draw the samples that ship with the package.

python -m benchmarks.make_demo_data eurosat EUROSAT_FOLDER
python -m benchmarks.make_demo_data fashion /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from keras_fbr.experiments.sample import EUROSAT, FASHION

FASHION_CLASSES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def read(folder, prefix):
    def values(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), "uint8", offset=header)

    images = values(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images, values(f"{prefix}-labels-idx1-ubyte.gz", 8)


def fashion(folder):
    """Each split is a range of every class's images, in the order of the files."""
    train, test = read(folder, "train"), read(folder, "t10k")
    splits = {"train": (train, 0, 100), "val": (train, 100, 150), "test": (test, 0, 200)}
    arrays = {}
    for split, ((images, labels), start, stop) in splits.items():
        chosen = np.sort([np.flatnonzero(labels == c)[start:stop] for c in range(10)], axis=None)
        arrays |= {f"x_{split}": images[chosen], f"y_{split}": labels[chosen]}
    np.savez_compressed(FASHION, **arrays, class_names=FASHION_CLASSES.split(","))
    return FASHION


def eurosat(folder):
    """Random images of each class, as JPEG files in class folders."""
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(EUROSAT, "w") as archive:
        for name in sorted(path.name for path in folder.iterdir()):
            paths = iter(rng.permutation(sorted((folder / name).glob("*.jpg"))))
            for split, count in {"train": 50, "val": 15, "test": 60}.items():
                for number, path in zip(range(count), paths, strict=False):
                    member = zipfile.ZipInfo(f"{split}/{name}/{number}.jpg")
                    with Image.open(path) as image, io.BytesIO() as file:
                        image.save(file, "JPEG", quality="keep", optimize=True)
                        archive.writestr(member, file.getvalue(), zipfile.ZIP_DEFLATED)
    return EUROSAT


def main():
    makers = {"eurosat": eurosat, "fashion": fashion}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sample", choices=makers)
    parser.add_argument("folder", type=Path, help="EuroSAT's class folders, or four IDX files")
    options = parser.parse_args()
    target = makers[options.sample](options.folder)
    print(f"Wrote {target.name}: {target.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
