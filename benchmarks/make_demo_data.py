"""Draw the demo's sample from the Fashion-MNIST files of Debian's dataset-fashion-mnist.

python -m benchmarks.make_demo_data /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "keras_fbr" / "experiments" / "fashion_mnist_sample.npz"
CLASS_NAMES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


def read(folder, prefix):
    def values(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), "uint8", offset=header)

    images = values(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    return images, values(f"{prefix}-labels-idx1-ubyte.gz", 8)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of the four IDX files")
    folder = parser.parse_args().folder
    arrays = {"class_names": np.array(CLASS_NAMES.split(","))}
    # Each split is a range of every class's images, in the order of the files.
    for split, prefix, start, stop in [
        ("train", "train", 0, 100),
        ("val", "train", 100, 150),
        ("test", "t10k", 0, 200),
    ]:
        images, labels = read(folder, prefix)
        chosen = np.sort([np.flatnonzero(labels == c)[start:stop] for c in range(10)], axis=None)
        arrays |= {f"x_{split}": images[chosen], f"y_{split}": labels[chosen]}
    np.savez_compressed(TARGET, **arrays)
    print(f"Wrote {TARGET.name}: {TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
