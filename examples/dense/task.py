"""What the three examples share: training, and a picture of the predictions."""

import argparse
import dataclasses
from collections.abc import Callable

import keras
import numpy as np
from matplotlib.figure import Figure

BATCH_SIZE = 8
Split = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Task:
    """`networks` maps a name to a function from input to output, and a learning rate for it."""

    train: Split
    validation: Split
    test: Split
    networks: dict[str, tuple[Callable, float]]
    loss: str | keras.Loss
    # Takes the truth and the predictions. The first of its figures decides.
    score: Callable[[np.ndarray, np.ndarray], dict[str, float]]
    steps: int

    def fit(self, name, seed=0, rate=None, steps=None):
        network, usual_rate = self.networks[name]
        steps = steps or self.steps
        keras.utils.set_random_seed(seed)
        inputs = keras.Input(self.train[0].shape[1:])
        model = keras.Model(inputs, network(inputs))
        schedule = keras.optimizers.schedules.CosineDecay(rate or usual_rate, steps)
        model.compile(keras.optimizers.Adam(schedule), self.loss)
        order = np.random.default_rng(seed).integers(len(self.train[0]), size=(steps, BATCH_SIZE))
        for batch in order:
            model.train_on_batch(*(array[batch] for array in self.train))
        return model

    def evaluate(self, model, split):
        return self.score(split[1], model.predict(split[0], verbose=0))


def depth_errors(truth, predicted):
    error = predicted - truth
    return {"RMSE": float(np.sqrt(np.mean(error**2))), "MAE": float(np.abs(error).mean())}


def parse_options(description, *more):
    parser = argparse.ArgumentParser(description=description)
    for name in (*more, "picture"):
        parser.add_argument(name)
    parser.add_argument("--steps", type=int, help="of training, for each network")
    return parser.parse_args()


def train_and_predict(task, names, steps, inputs):
    """Print each network's test score, and return its predictions for `inputs`."""
    predictions = {}
    for name in names:
        model = task.fit(name, steps=steps)
        scores = ", ".join(f"{k} {v:.3g}" for k, v in task.evaluate(model, task.test).items())
        print(f"{name}: {model.count_params():,} weights, {scores}")
        predictions[name] = model.predict(inputs, verbose=0)
    return predictions


def draw(picture, title, images, maps):
    """A row for each image. The maps of a row share the colour scale of the first."""
    size = (1.9 * (1 + len(maps)), 1.9 * len(images) + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(images), 1 + len(maps), subplot_kw={"xticks": [], "yticks": []})
    for row, image, *panels in zip(grid, images, *maps.values(), strict=True):
        row[0].imshow(image.clip(0, 1))
        for axes, panel in zip(row[1:], panels, strict=True):
            axes.imshow(panel[..., 0], vmin=panels[0].min(), vmax=panels[0].max())
    for axes, name in zip(grid[0], [title, *maps], strict=True):
        axes.set_title(name, fontsize=10)
    figure.savefig(picture, dpi=90)
