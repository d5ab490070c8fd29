"""The experiments of the FBR paper (Ayyoubzadeh and Wu, arXiv:1907.11110), section 3."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras
from keras import ops
from keras.regularizers import L1, L2

from benchmarks.papers.experiment import Experiment, Row
from benchmarks.papers.gcn import gcn
from keras_fbr import FBR, Combined, Orthogonality, banks
from keras_fbr.experiments import Recipe, shift_and_flip
from keras_fbr.models import baseline_cnn, mnist_cnn, resnet50

# The kind of penalty, its strengths (for FBR, λ and then γ), and the paper's accuracy and loss.
Line = tuple[str, tuple[float, ...], str]
TABLE_3: list[Line] = [
    ("none", (), "89.43; 0.439"),
    ("l1", (1e-6,), "89.93; 0.417"),
    ("l1", (1e-5,), "89.89; 0.398"),
    ("l1", (1e-4,), "87.87; 0.432"),
    ("l2", (1e-5,), "89.32; 0.465"),
    ("l2", (1e-4,), "90.75; 0.394"),
    ("l2", (1e-3,), "90.51; 0.347"),
    ("ortho", (1e-3,), "90.55; 0.393"),
    ("ortho", (1e-4,), "90.23; 0.405"),
    ("fbr", (1e-5, 1e-2), "91.06; 0.358"),
    ("fbr", (1e-5, 1e-4), "89.68; 0.472"),
    ("fbr", (1e-5, 0), "89.14; 0.435"),
    ("fbr", (1e-4, 1e-2), "90.89; 0.374"),
    ("fbr", (1e-3, 1e-4), "90.70; 0.341"),
]
TABLE_4: list[Line] = [
    ("none", (), "72.35; 1.578"),
    ("l1", (1e-6,), "74.27; 1.561"),
    ("l1", (1e-5,), "70.81; 1.660"),
    ("l1", (1e-4,), "70.62; 1.505"),
    ("l1", (1e-3,), "56.45; 1.951"),
    ("l2", (1e-6,), "71.69; 1.670"),
    ("l2", (1e-5,), "73.11; 1.659"),
    ("l2", (1e-4,), "72.84; 1.597"),
    ("l2", (1e-3,), "71.62; 1.469"),
    ("ortho", (1e-4,), "73.54; 1.567"),
    ("ortho", (1e-3,), "73.65; 1.654"),
    ("ortho", (1e-2,), "75.65; 1.453"),
    ("ortho", (1e-1,), "75.34; 1.437"),
    ("fbr", (1e-5, 1e-1), "75.84; 1.448"),
    ("fbr", (1e-5, 1e-2), "74.15; 1.619"),
    ("fbr", (1e-4, 1e-3), "76.65; 1.556"),
    ("fbr", (5e-5, 1e-3), "75.72; 1.410"),
    ("fbr", (1e-4, 1e-2), "75.84; 1.480"),
]
PENALTIES: dict[str, Callable[..., Any]] = {
    "none": lambda: None,
    "l1": L1,
    "l2": L2,
    "ortho": Orthogonality,
    "dso": partial(Orthogonality, kind="dso"),
    "fbr": FBR,
    "fbr+dso": lambda strength, gamma: Combined(FBR(strength), Orthogonality(gamma, "dso")),
}


@dataclass
class Halving(keras.optimizers.schedules.LearningRateSchedule):
    """Halves the rate every `period` epochs. `decay` is that of Keras 2's optimizers."""

    rate: float
    steps_per_epoch: int
    epochs: int
    period: int
    decay: float = 0.0

    def __call__(self, step: Any) -> Any:
        halvings = ops.cast(step // (self.period * self.steps_per_epoch), "float32")
        return self.rate * 0.5**halvings / (1 + self.decay * ops.cast(step, "float32"))


def halve_each_fifth(rate: float, steps_per_epoch: int, epochs: int) -> Halving:
    """Table 1's 10 epochs of 50, fitted to any length."""
    return Halving(rate, steps_per_epoch, epochs, period=max(1, epochs // 5))


# Section 3.2's. It also fills the gaps in the other sections' recipes.
RECIPE = Recipe(
    optimizer=keras.optimizers.RMSprop,
    learning_rate=1e-3,
    schedule=partial(Halving, period=25, decay=1e-6),
    augment=shift_and_flip,
    batch_size=128,
)
# A short run would halve only once under it, and at that rate its last epoch swings by 10 points.
SHORT_RECIPE = replace(RECIPE, schedule=halve_each_fifth)


def table1(small: bool) -> Experiment:
    """MNIST: orthogonality, FBR and the Gabor Convolutional Network."""
    lines: list[Line] = [
        ("none", (), "99.48"),
        ("dso", (1e-5,), "99.51"),
        ("dso", (1e-2,), "99.47"),
        ("fbr+dso", (1e-4, 1e-4), "99.60"),
        ("fbr", (1e-4, 0), "99.66"),
    ]
    rivals = {3: "99.44", 5: "99.52", 7: "99.58"}
    rows = _rows(mnist_cnn, lines)
    rows += [Row(f"gcn{size}", partial(gcn, size=size), {}, rivals[size]) for size in rivals]
    recipe = replace(SHORT_RECIPE, augment=None)
    data = {"channels": 1, "images_per_class": 100 if small else None}
    return Experiment(rows, recipe, 15 if small else 50, data)


def table2(small: bool) -> Experiment:
    """CIFAR-10: the size of the first kernel, under FBR."""
    experiment = table3(small)
    model, penalty = experiment.rows[0].model, FBR(1e-4, orthogonality=1e-2)
    papers = {5: "90.39; 0.350", 7: "90.90; 0.346", 9: "90.24; 0.384", 11: "88.41; 0.426"}
    rows = [
        Row(f"size{size}", model, {"regularizer": penalty, "first_kernel_size": size}, paper)
        for size, paper in papers.items()
    ]
    return replace(experiment, rows=rows)


def table3(small: bool) -> Experiment:
    """CIFAR-10: L1, L2, orthogonality and FBR at several strengths."""
    rows = _rows(partial(baseline_cnn, width=0.5 if small else 1), TABLE_3)
    data = {"images_per_class": 100 if small else None}
    return Experiment(rows, SHORT_RECIPE if small else RECIPE, 50 if small else 300, data)


def table4(small: bool) -> Experiment:
    """Caltech-101: the same penalties on larger images."""
    rows = _rows(partial(baseline_cnn, width=0.5 if small else 1, extra_pools=True), TABLE_4)
    data = {"image_size": 64, "images_per_class": 30} if small else {"image_size": 128}
    return Experiment(rows, SHORT_RECIPE if small else RECIPE, 50 if small else 300, data)


def vgg(small: bool) -> Experiment:
    """Caltech-101: 3×3 kernels, and a bank of VGG16's."""
    experiment, strengths = table4(small), (1e-5, 1e-4, 1e-3)
    model, bank = partial(experiment.rows[0].model, small_kernels=True), banks.vgg16()
    rows = _rows(model, [("none", (), ""), *(("l2", (s,), "") for s in strengths)])
    rows += [Row(f"vgg-{s:g}", model, {"regularizer": FBR(s, bank=bank)}) for s in strengths]
    return replace(experiment, rows=rows)


def imagenet(small: bool) -> Experiment:
    """100 classes of ImageNet: ResNet-50."""
    lines: list[Line] = [
        ("none", (), ""),
        ("l2", (1e-4,), ""),
        ("fbr", (1e-4, 0), ""),
        ("fbr", (1e-4, 1e-2), ""),
    ]
    data = {"image_size": 64, "images_per_class": 10} if small else {"image_size": 224}
    data |= {"channels": 3, "most_classes": 100}
    recipe = replace(RECIPE, batch_size=32) if small else RECIPE
    return Experiment(_rows(resnet50, lines), recipe, 5 if small else 100, data, top5=True)


def _rows(model: Callable[..., keras.Model], lines: list[Line]) -> list[Row]:
    return [
        Row(
            "-".join([kind, *(f"{strength:g}" for strength in strengths)]),
            model,
            {"regularizer": PENALTIES[kind](*strengths)},
            paper,
        )
        for kind, strengths, paper in lines
    ]
