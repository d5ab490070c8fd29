"""The measures and the table that every benchmark uses."""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def median_times(
    rivals: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.1
) -> dict[str, float]:
    """Return each rival's median milliseconds a call. A call must wait for its own result.

    Rivals take turns of about `seconds` each, so that a slow spell of the machine hits them all.
    """
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for call in rivals.values():
        call()
    for _ in range(rounds):
        for name, call in rivals.items():
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                call()
                samples[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(times) for name, times in samples.items()}


def run_parts(parts: Mapping[str, Callable[[], None]], description: str) -> None:
    """Run the parts that the command line names, or all of them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    for name in parser.parse_args().parts or parts:
        parts[name]()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A process's peak memory never falls, so each measure of it needs its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def linux_megabytes(field: str) -> float:
    """This process's resident memory: "VmRSS" is now, and "VmHWM" its peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def label(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---"] * len(titles))


def print_row(cells: Iterable[object]) -> None:
    """Print a row of a Markdown table, with floats to three digits."""
    texts = [
        f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells
    ]
    print("| " + " | ".join(texts) + " |", flush=True)
