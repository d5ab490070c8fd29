"""The pictures of an evaluation. Users' names are drawn as plain text, never as mathematics."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_fbr.classifier.evaluation import Evaluation
from keras_fbr.data import Split

# A confusion matrix of more classes than these has no room for their names, or for the counts.
MOST_NAMED, MOST_COUNTED = 120, 20
COLUMNS, MOST_MISTAKES = 6, 18


def plot_confusion(evaluation: Evaluation) -> Figure:
    counts, names = evaluation.confusion, [_shortened(x) for x in evaluation.class_names]
    side = min(4 + 0.3 * len(names), 16)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="Held-out images", xlabel="answer", ylabel="true class")
    if len(names) <= MOST_NAMED:
        style: dict[str, Any] = {"parse_math": False, "fontsize": min(10, 750 / len(names))}
        axes.set_xticks(range(len(names)), names, rotation=90, **style)
        axes.set_yticks(range(len(names)), names, **style)
    for row, column in np.argwhere(counts) if len(names) <= MOST_COUNTED else []:
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=9)
    return figure


def plot_mistakes(split: Split, probabilities: np.ndarray, class_names: list[str]) -> Figure:
    """Draw the wrong answers that the model was surest of. Wrong labels show up here too."""
    answers, sureness = probabilities.argmax(axis=1), probabilities.max(axis=1)
    wrong = np.flatnonzero(answers != split.labels)
    worst = wrong[np.argsort(-sureness[wrong], kind="stable")][:MOST_MISTAKES]
    rows = max(1, math.ceil(len(worst) / COLUMNS))
    figure = Figure(figsize=(2.1 * COLUMNS, 2.5 * rows + 0.4), layout="constrained")
    figure.suptitle(f"The surest {len(worst)} of {len(wrong):,} mistakes on held-out images")
    for place, index in enumerate(worst, start=1):
        axes = figure.add_subplot(rows, COLUMNS, place)
        pixels = split.pixels[index]
        shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        axes.imshow(shown, cmap="gray", vmin=0, vmax=1)
        lines = [
            _shortened("/".join(re.split(r"[/\\]", split.names[index])[-2:]), 30),
            f"is {_shortened(class_names[split.labels[index]], 26)}",
            f"{sureness[index]:.0%} sure: {_shortened(class_names[answers[index]], 20)}",
        ]
        axes.set_title("\n".join(lines), fontsize=8, parse_math=False)
        axes.set_axis_off()
    return figure


def _shortened(name: str, length: int = 28) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in name)
    return text if len(text) <= length else "…" + text[1 - length :]
