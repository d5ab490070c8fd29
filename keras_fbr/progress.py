"""Progress on the terminal: a live bar, and a line for each finished run that also suits a log."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

import keras
import rich.progress
from rich.console import Console

LOG_SECONDS = 30  # Where no bar can be drawn, a long run prints a line this often.

# Class and file names must not be read as markup, and code to paste must not be wrapped.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def track[Item](items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    errors = Console(stderr=True)  # Standard output may be taking `predict`'s CSV.
    hidden = not errors.is_terminal
    return rich.progress.track(items, title, total, console=errors, transient=True, disable=hidden)


@contextlib.contextmanager
def expected_retracing() -> Iterator[None]:
    """Drop TensorFlow's warning about frequent tracing: each run's new model has to be traced."""

    def keep(record: logging.LogRecord) -> bool:
        return "tf.function retracing" not in record.getMessage()

    logger = logging.getLogger("tensorflow")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


@contextlib.contextmanager
def training_bar(title: str, steps: int, done: int = 0) -> Iterator[keras.callbacks.Callback]:
    """Show the share that is done and the time left, and yield the callback that moves them."""
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    hidden = not console.is_terminal
    with rich.progress.Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        number, logged = bar.add_task(title, total=steps, completed=done), time.monotonic()

        def advance(batch: int, logs: object) -> None:
            nonlocal logged
            bar.advance(number)
            task = bar.tasks[0]
            if hidden and time.monotonic() - logged >= LOG_SECONDS and task.time_remaining:
                logged, left = time.monotonic(), timedelta(seconds=task.time_remaining)
                console.print(f"  {title}: {task.percentage:.0f}%, {left} left")

        yield keras.callbacks.LambdaCallback(on_train_batch_end=advance)


class RunCount:
    """Counts runs, and estimates the time left from the runs so far."""

    def __init__(self, total: int) -> None:
        self.total, self.finished, self.seconds = total, 0, 0.0

    def finish(self, message: str, seconds: float) -> None:
        self.finished += 1
        self.seconds += seconds
        left = timedelta(seconds=round(self.seconds * (self.total / self.finished - 1)))
        console.print(f"[{self.finished}/{self.total}] {message}; {left} left")
