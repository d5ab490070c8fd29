"""Show a comparison: its table, its verdict in words, and its curves."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator
from rich import box
from rich.table import Table

from keras_fbr.experiments.results import ArmResult, Difference
from keras_fbr.progress import console
from keras_fbr.runs.training import Run


def print_results(arms: dict[str, ArmResult], reference: str) -> None:
    table = Table(box=box.MARKDOWN)
    table.add_column("arm", overflow="fold")
    for title in ("strength", "test %", "sd", f"vs {reference} (95% interval)", "s a run"):
        table.add_column(title, justify="right", overflow="fold")
    for arm in arms.values():
        table.add_row(
            arm.name,
            f"{arm.strength:g}" if arm.strength else "",
            f"{100 * arm.test_accuracy:.2f}",
            f"{100 * np.std(arm.test_accuracies, ddof=1):.2f}" if len(arm.runs) > 1 else "",
            points(arm.difference) if arm.difference else "",
            f"{np.mean([run.seconds for run in arm.runs]):.1f}",
        )
    console.print(table)
    for sentence in verdict(arms, reference):
        console.print(sentence)


def print_best(best: ArmResult, leads: dict[str, Difference]) -> None:
    """Name the best arm and each arm that it does not clearly lead, and print its code."""
    doubts = {
        "within noise of": [name for name, lead in leads.items() if lead.within_noise],
        "worse than": [name for name, lead in leads.items() if lead.high < 0],
    }
    doubt = ", and ".join(f"{how} {', '.join(names)}" for how, names in doubts.items() if names)
    caveat = f", but on the test images it is {doubt}" if doubt else ""
    usage = f" To use it:\n\n{best.code}\n" if best.code else ""
    console.print(f"Best on validation data: {best.name}{caveat}.{usage}")


def verdict(arms: dict[str, ArmResult], reference: str) -> Iterator[str]:
    """Say which differences are real, and what weakens the result."""
    groups: dict[str, list[str]] = {}
    for name, arm in arms.items():
        if arm.difference:
            groups.setdefault(_judge(arm.difference, reference), []).append(name)
        if diverged := sum(run.diverged for run in arm.runs):
            groups.setdefault("Diverged, and scored as wrong throughout", []).append(
                f"{name} in {diverged} of {len(arm.runs)} runs"
            )
        tried = sorted(run.strength for run in arm.trials if run.strength)
        if len(tried) == 1:
            groups.setdefault("Strength not tuned", []).append(name)
        elif tried and arm.strength in (tried[0], tried[-1]):
            title = "Strength at an end of those tried, so more trials may help"
            groups.setdefault(title, []).append(name)
    for title in sorted(groups, key=lambda title: title.startswith("Strength")):
        yield f"{title}: {', '.join(groups[title])}."


def plot_curves(
    runs: Mapping[str, list[Run]], figure: SubFigure | None = None, steps: int | None = None
) -> Figure:
    """Draw each arm's runs against epochs or, given the `steps` in an epoch, iterations."""
    canvas = figure or Figure(figsize=(10, 3.2), layout="constrained")
    titles = {
        "val_accuracy": "Validation accuracy",
        "val_data_loss": "Validation loss, without penalty",
        "data_loss": "Training loss, without penalty",
    }
    panels = canvas.subplots(1, len(titles))
    for axes, (curve, title) in zip(panels, titles.items(), strict=True):
        for number, name in enumerate(runs):
            curves = [run.curves[curve] for run in runs[name] if not run.diverged]
            _draw(axes, curves, steps or 1, name, number)
        axes.set(title=title, xlabel="iteration" if steps else "epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5 if steps else 10, integer=True))
    if panels[0].lines:
        panels[0].legend(frameon=False, fontsize="small")
    return canvas.figure


def _draw(axes: Axes, curves: list[list[float]], steps: int, name: str, number: int) -> None:
    """Draw the mean over seeds and their range, or each run if they stopped at different epochs."""
    colour, dashes = f"C{number}", "-" if number < 10 else "--"  # There are ten colours.
    if len(set(map(len, curves))) == 1:
        values = np.array(curves, float)
        x = steps * np.arange(1, values.shape[1] + 1)
        axes.plot(x, values.mean(0), "." + dashes, ms=3, color=colour, label=name)
        axes.fill_between(x, values.min(0), values.max(0), fc=colour, alpha=0.12)
        return
    for seed, curve in enumerate(curves):
        x = steps * np.arange(1, len(curve) + 1)
        axes.plot(x, curve, dashes, lw=0.8, color=colour, label=None if seed else name)


def _judge(difference: Difference, reference: str) -> str:
    if math.isinf(difference.high):
        return f"One seed cannot tell a difference from {reference} from noise"
    if difference.within_noise:
        return f"Within noise of {reference}"
    return f"{'Better' if difference.mean > 0 else 'Worse'} than {reference}"


def points(difference: Difference) -> str:
    mean, low, high = (100 * x for x in (difference.mean, difference.low, difference.high))
    return f"{mean:+.2f} ({low:+.2f}, {high:+.2f})" if math.isfinite(high) else f"{mean:+.2f}"
