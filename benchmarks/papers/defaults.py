"""`regularize`, untuned, against tuned L2 and variants of FBR, on little data."""

from collections.abc import Callable
from functools import partial

import keras

from benchmarks.papers.ablation import VARIANTS
from benchmarks.papers.experiment import Experiment, Row
from keras_fbr.experiments import Arm, Recipe, shift_and_flip
from keras_fbr.experiments.arms import STANDARD_ARMS
from keras_fbr.models import baseline_cnn

PRETRAINED = "keras-fbr-compare-cifar10/best_model.keras"
ARMS = [STANDARD_ARMS[name] for name in ("l2", "none", "l2+init", "default", "default+init")]


def _experiment(model: Callable, steps: int, arms: list[Arm] = ARMS, **data: int) -> Experiment:
    """Two validations a run, on enough images to rank the rows."""
    recipe = Recipe(learning_rate=1e-3, augment=shift_and_flip, validate_every=steps // 2)
    rows = [Row(arm.name, model, arm=arm) for arm in arms]
    return Experiment(rows, recipe, 2, {"images_per_class": 100, "validation_images": 4000} | data)


def little_data() -> Experiment:
    """CIFAR-10 or Fashion-MNIST, 100 images a class: the defaults, and the ablation."""
    return _experiment(partial(baseline_cnn, width=0.5), 1600, ARMS + VARIANTS)


def fine_tuning() -> Experiment:
    """Caltech-101, 10 images a class at 32×32: the defaults on a model trained on CIFAR-10."""

    def pretrained(input_shape: tuple[int, ...], classes: int) -> keras.Model:
        trained = keras.saving.load_model(PRETRAINED, compile=False)
        return keras.Model(trained.input, keras.layers.Dense(classes)(trained.layers[-2].output))

    arms = [arm for arm in ARMS if not arm.name.endswith("+init")]
    return _experiment(pretrained, 640, arms, images_per_class=10, image_size=32)
