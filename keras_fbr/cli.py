"""The `keras-fbr` command. It imports what a command needs only once that command runs."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

DATA_HELP = "a folder or zip of class folders, a CSV file of labels, an .npz file or a TFDS name"
SIZE_HELP = "a side or HEIGHTxWIDTH (default: the images' own up to 128, otherwise 64)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"keras-fbr: {message} (see `{self.prog} --help`)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    try:
        _import_quietly()
        options.pop("command")(**options)
    except (ValueError, OSError) as error:
        print("keras-fbr:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("keras-fbr: interrupted. `train` and `compare` resume if run again.", file=sys.stderr)
        return 130
    return 0


def _parser() -> _Parser:
    parser = _Parser(
        prog="keras-fbr", description="Train image models on little data, and see what helps."
    )
    commands = parser.add_subparsers(required=True)

    def command(name: str, function: object, summary: str) -> _Parser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=function)
        return subparser

    add = command(
        "train", _train, "Train a classifier on your images, ready to serve."
    ).add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--epochs", type=_count, help="passes to make (default: 450, fewer above 1,000 images)")
    add("--image-size", type=_size, metavar="SIZE", help=SIZE_HELP)
    add(
        "--flips",
        choices=("auto", "none", "mirror", "all"),
        default="auto",
        help="what leaves an image's class unchanged (default: judged from the images)",
    )
    add("--seed", type=int, default=0, help="decides the starting weights and batches (default: 0)")
    add("--out", type=Path, help="output folder, to fill or resume (default: keras-fbr-train-*)")

    add = command(
        "predict", _predict, "Classify images, and write the answers as CSV."
    ).add_argument
    add("folder", metavar="FOLDER", help="the output folder of `train`")
    add("images", metavar="IMAGES", nargs="+", help="image files, or folders or zips of them")
    add("--out", type=Path, metavar="FILE", help="a new CSV file (default: standard output)")

    add = command("demo", _demo, "Train, compare, export and serve a small model.").add_argument
    add("--data", help=f"{DATA_HELP} (default: a built-in sample of EuroSAT)")
    add("--epochs", type=_count, default=30, help="epochs in each run (default: 30)")
    add("--seeds", type=_count, default=4, help="runs of each arm (default: 4)")
    add("--out", type=Path, help="output folder (default: a new keras-fbr-demo)")

    compare = command("compare", _compare, "Find out which regularizer helps on your images.")
    compare.argument_default = argparse.SUPPRESS  # The defaults are those of the Python function.
    add = compare.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--model", help="small_cnn (default), baseline_cnn, inception, mnist_cnn or resnet50")
    add(
        "--arms",
        type=lambda names: names.replace(",", " ").split(),
        help="some of none, l2, prior, gid, default, default+init, fbr, l1, l2+init, orthogonality "
        "and recommended (default: the first four, where they fit)",
    )
    add("--image-size", type=_size, metavar="SIZE", help=SIZE_HELP)
    add(
        "--channels",
        type=int,
        choices=(1, 3),
        help="grey or colour (default: the data's own, but 3 for files of grey images)",
    )
    add("--images-per-class", type=_count, metavar="N", help="train on at most N of each class")
    add("--epochs", type=_count, help="epochs in each run (default: 30)")
    add("--seeds", type=_count, help="runs of each arm at its tuned strength (default: 3)")
    add("--trials", type=_count, help="strengths that each arm tries (default: 4)")
    add("--batch-size", type=_count, metavar="N", help="images in a step (default: 32)")
    add("--learning-rate", type=float, metavar="RATE", help="Adam's starting rate (default: 0.003)")
    add(
        "--augment",
        choices=("none", "shift", "shift_and_flip"),
        help="random changes to the training images (default: shift)",
    )
    add("--out", type=Path, help="output folder, to fill or resume (default: keras-fbr-compare-*)")

    add = command("inspect", _inspect, "Report on a saved model's kernels.").add_argument
    add("model", type=_model_file, metavar="MODEL.keras")
    add("--images", metavar="DATA", help="also look at feature maps, on a folder of images or DATA")
    add("--pixel-max", type=_count, metavar="N", help="the model takes pixels in 0..N (default: 1)")
    add("--out", type=Path, help="output folder (default: a new keras-fbr-inspect)")
    return parser


def _train(**options: Any) -> None:
    from keras_fbr import train

    train(**options)


def _predict(folder: str, images: list[str], out: Path | None) -> None:
    from keras_fbr.classifier.prediction import predict, to_csv

    if out and (os.path.lexists(out) or not out.parent.is_dir()):
        raise ValueError(f"--out must be a new file in a folder that exists. Received: '{out}'")
    text = to_csv(predict(folder, images))
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    content = text.encode("utf-8-sig" if out and not text.isascii() else "utf-8", "surrogateescape")
    (out.write_bytes if out else sys.stdout.buffer.write)(content)


def _demo(data: str | None, out: Path | None, epochs: int, seeds: int) -> None:
    from keras_fbr.experiments.demo import demo

    demo(data, out or _unused_folder("keras-fbr-demo"), epochs=epochs, seeds=seeds)


def _compare(**options: Any) -> None:
    from keras_fbr.experiments import compare
    from keras_fbr.runs import recipe

    settings = {k: options.pop(k) for k in options.keys() & vars(recipe.Recipe())}
    if augment := settings.get("augment"):
        settings["augment"] = None if augment == "none" else getattr(recipe, augment)
    compare(recipe=recipe.Recipe(**settings), **options)


def _inspect(model: Path, images: str | None, pixel_max: int | None, out: Path | None) -> None:
    from keras_fbr.inspection import images_for_model, inspect_model, load_model

    if out and out.exists() and (not out.is_dir() or any(out.glob("*.png"))):
        raise ValueError(f"'{out}' is a file or holds pictures already. Choose another --out.")
    loaded = load_model(model)
    pixels = images_for_model(images, loaded, pixel_max) if images else None
    inspect_model(loaded, pixels, out or _unused_folder("keras-fbr-inspect"))


def _import_quietly() -> None:
    """Import the package without the lines that TensorFlow prints whatever its log level."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("keras_fbr")
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not '{text}'")
    return int(text)


def _size(text: str) -> int | tuple[int, ...]:
    sides = tuple(map(_count, re.split("[x,]", text.lower())))
    return sides[0] if len(sides) == 1 else sides


def _model_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file '{text}'")
    return Path(text)


def _unused_folder(name: str) -> Path:
    """Return `name`, or `name-2`, `name-3` and so on: the first that does not exist."""
    path, number = Path(name), 1
    while os.path.lexists(path):
        number += 1
        path = Path(f"{name}-{number}")
    return path
