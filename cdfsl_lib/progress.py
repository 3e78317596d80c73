"""Progress with time left: a bar for a person watching, an occasional line for a log."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")

LOG_VARIABLE = "CDFSL_PROGRESS_LOG"
SECONDS_BETWEEN_LINES = 15


def report(line: str) -> None:
    """Tell whoever is waiting. Under the runner this reaches the terminal and stays out of the notebook."""
    if (log := os.environ.get(LOG_VARIABLE)) == "-":
        print(line, flush=True)
    elif log:
        with Path(log).open("a", encoding="utf-8") as file:
            print(line, file=file)


def track(items: Iterable[T], description: str, total: int, done: int = 0, unit: str = "step") -> Iterator[T]:
    """Yield `items`, showing how many of `total` are finished. Work that ends within two seconds shows nothing."""
    if not os.environ.get(LOG_VARIABLE):
        yield from tqdm(items, description, total, leave=False, unit=unit, initial=done, delay=2)
        return
    last_line = time.monotonic()
    for count, item in enumerate(items):
        yield item
        now = time.monotonic()
        if not count:  # the first item also pays for setting up, and would mislead the estimate
            started = now
        if now - last_line >= SECONDS_BETWEEN_LINES:
            reached = done + count + 1
            left = f", {tqdm.format_interval((now - started) / count * (total - reached))} left" if count else ""
            report(f"{description}: {unit} {reached:,} of {total:,}{left}")
            last_line = now
