"""Progress on the terminal: a live bar, and a line for each finished run that also suits a log."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

import keras
import rich.progress
from rich.console import Console

Item = TypeVar("Item")
LOG_SECONDS = 60  # Where no bar can be drawn, a long run prints a line this often.

# Users' names must not be read as markup, nor code to paste be wrapped.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def track(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    hidden = not console.is_terminal
    return rich.progress.track(items, title, total, console=console, transient=True, disable=hidden)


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


class RunProgress:
    """Counts runs, and estimates the time left from the runs so far."""

    def __init__(self, total: int, steps: int) -> None:
        self.total, self.steps = total, steps
        self.finished, self.seconds = 0, 0.0

    @contextlib.contextmanager
    def bar(self, title: str) -> Iterator[keras.callbacks.Callback]:
        """Show a bar for one run, and yield the callback that moves it."""
        text = rich.progress.TextColumn("{task.description}", markup=False)
        columns = (text, rich.progress.BarColumn(), rich.progress.TaskProgressColumn())
        hidden, start = not console.is_terminal, time.perf_counter()
        with rich.progress.Progress(*columns, console=console, transient=True, disable=hidden) as p:
            task, logged = p.add_task(title, total=self.steps), start

            def advance(batch: int, logs: object) -> None:
                share = (p.tasks[0].completed + 1) / self.steps
                left = self._time_left(share, time.perf_counter() - start)
                p.update(task, advance=1, description=f"{title}: {left}")

            def log(epoch: int, logs: dict[str, float]) -> None:
                nonlocal logged
                if hidden and time.perf_counter() - logged >= LOG_SECONDS:
                    logged = time.perf_counter()
                    accuracy = f"validation {logs['val_accuracy']:.1%} after epoch {epoch + 1}"
                    console.print(f"  {p.tasks[0].description}; {accuracy}")

            yield keras.callbacks.LambdaCallback(on_train_batch_end=advance, on_epoch_end=log)

    def finish(self, message: str, seconds: float) -> None:
        self.finished += 1
        self.seconds += seconds
        console.print(f"[{self.finished}/{self.total}] {message}; {self._time_left()}")

    def _time_left(self, share: float = 0, seconds: float = 0) -> str:
        pace = self.seconds / self.finished if self.finished else seconds / share
        return f"{timedelta(seconds=round(pace * (self.total - self.finished - share)))} left"
