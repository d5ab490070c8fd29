"""Time `inception`'s GID layers as served files, beside the literal FFT version's SavedModel.

python -m benchmarks.serving
"""

import tempfile
from functools import partial
from pathlib import Path

import keras
import numpy as np

from benchmarks.poisson_peers import literal
from benchmarks.runtimes import RUNTIMES, saved_model
from benchmarks.timing import label, median_times, print_header, print_row
from keras_fbr import GID

SHAPES = [(28, 28, 64), (14, 14, 128)]
BATCHES = (1, 64)


def main(folder: Path) -> None:
    names = ["literal", *(runtime.__name__ for runtime in RUNTIMES)]
    print_header("input", *(f"{name}, ms" for name in names), "literal ÷ saved_model")
    for shape in SHAPES:
        ours = keras.Sequential([keras.Input(shape), GID()])
        mix = keras.layers.Conv2D(shape[-1], 1, use_bias=False)
        solve = keras.layers.Lambda(literal("GID", shape[:2]), shape)
        rival = keras.Sequential([keras.Input(shape), mix, solve])
        rival.set_weights([ours.get_weights()[0][None, None]])
        exports = [(saved_model, rival), *((runtime, ours) for runtime in RUNTIMES)]
        runs = [export(model, Path(tempfile.mkdtemp(dir=folder))) for export, model in exports]
        for batch in BATCHES:
            x = np.random.default_rng(0).standard_normal((batch, *shape), "float32")
            expected, *others = (np.asarray(run(x)) for run in runs)
            assert all(np.abs(y - expected).max() < 1e-4 * np.abs(expected).max() for y in others)
            calls = {name: partial(run, x) for name, run in zip(names, runs, strict=True)}
            times = median_times(calls, seconds=0.2)
            ratio = times["literal"] / times["saved_model"]
            print_row([label(x.shape), *times.values(), f"{ratio:.1f}"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
