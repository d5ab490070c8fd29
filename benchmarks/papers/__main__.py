"""Run one of the papers' experiments, and print its table. The same command resumes it."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import load
from benchmarks.papers import defaults, fbr, gid, tables
from benchmarks.papers.experiment import Experiment
from benchmarks.timing import print_header, print_row
from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.experiments.display import plot_curves
from keras_fbr.progress import RunCount

PAPERS = fbr.table1, fbr.table2, fbr.table3, fbr.table4, fbr.vgg, fbr.imagenet, gid.figure3
# These have one size, which fits 2 cores.
OURS = defaults.little_data, defaults.fine_tuning
EXPERIMENTS = {make.__name__: make for make in (*PAPERS, *OURS)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.papers",
        description=__doc__,
        epilog="\n".join(f"{name:13} {make.__doc__}" for name, make in EXPERIMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("data", help="a folder of class folders, an .npz file or a TFDS name")
    add("--small", action="store_true", help="a size that fits 2 cores, instead of the paper's")
    add("--rows", nargs="+", help="only these rows; the first is the reference")
    add("--seeds", type=int, default=3, help="runs of each row (default: 3)")
    add("--epochs", type=int, help="replaces the experiment's; in figure3 one is 250 steps")
    add("--test", action="store_true", help="also score on the test images; do that last")
    add("--out", type=Path, help="output folder (default: keras-fbr-EXPERIMENT[-small])")
    options = parser.parse_args(arguments)
    out = options.out or Path(f"keras-fbr-{options.experiment}" + "-small" * options.small)
    try:
        make = EXPERIMENTS[options.experiment]
        experiment = _narrow(make(options.small) if make in PAPERS else make(), options)
        run(experiment, options.data, out, options.seeds, options.test)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")


def run(experiment: Experiment, source: str, out: Path, seeds: int, test: bool) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    data = load(source, scratch=out.parent, **experiment.data)
    print(data)
    runners = {row.name: experiment.runner(row, data, out, seeds) for row in experiment.rows}
    count = RunCount(sum(runner.run_count(arm) for runner, arm in runners.values()))
    runs = {name: runner.run(arm, count)[1] for name, (runner, arm) in runners.items()}
    scores = {
        name: [runner.score(arm, run) for run in runs[name]]
        for name, (runner, arm) in runners.items()
        if test
    }

    first = experiment.rows[0].name
    for row in experiment.rows:
        cells = {"row": row.name, "the paper": row.paper}
        cells["tuned strength"] = f"{runs[row.name][0].strength or ''}"
        cells |= tables.validation_cells(experiment, runs[row.name], runs[first])
        if test:
            cells |= tables.score_cells(scores[row.name], scores[first])
        if test and experiment.top5:
            cells |= tables.top5_cell(*runners[row.name], runs[row.name])
        cells["s a run"] = f"{np.mean([run.seconds for run in runs[row.name]]):.0f}"
        if row.name == first:
            print_header(*cells)
        print_row(cells.values())

    figure = plot_curves(runs, steps=experiment.recipe.validate_every)
    if experiment.target:
        figure.axes[0].axhline(experiment.target, color="0.5", lw=0.5)
        figure.axes[0].set_ylim(0.85, 1)
    figure.savefig(out / "curves.png")
    print(f"\nDrew these rows in {out / 'curves.png'}")


def _narrow(experiment: Experiment, options: argparse.Namespace) -> Experiment:
    epochs = experiment.epochs if options.epochs is None else options.epochs
    check_integer("epochs", epochs, minimum=1)
    check_integer("seeds", options.seeds, minimum=1)
    rows = {row.name: row for row in experiment.rows}
    names = dict.fromkeys(options.rows or rows)
    for name in names:
        check_choice("rows", name, rows)
    return replace(experiment, rows=[rows[name] for name in names], epochs=epochs)


if __name__ == "__main__":
    main()
