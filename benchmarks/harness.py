"""Time, memory and targets. A benchmark's exit status is 1 if it misses a target."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

import numpy as np
import pandas as pd
import psutil

missed: list[str] = []


def report(what: str, value: float, unit: str, *, at_most: float = 0, at_least: float = 0) -> None:
    target = f"at most {at_most:.3g}" if at_most else f"at least {at_least:.3g}" if at_least else ""
    if (at_most and value > at_most) or value < at_least:
        missed.append(what)
        target += ": MISSED"
    print(f"  {what:<52}{value:>10.3g} {unit:<9}{target}", flush=True)


def timed(search: Callable[[], Any], repeats: int) -> tuple[Any, float]:
    """The result and the median time. A frame must come out the same each time."""
    hits, seconds = search(), []  # the first call compiles
    for _ in range(repeats):
        start = time.perf_counter()
        again = search()
        seconds.append(time.perf_counter() - start)
        assert not isinstance(hits, pd.DataFrame) or again.equals(hits)
    return hits, statistics.median(seconds)


def host_gigabytes() -> list[float]:
    return [psutil.Process().memory_info().rss / 1e9]


@contextmanager
def memory_peaks(in_use: Callable[[], list[float]] = host_gigabytes) -> Iterator[np.ndarray]:
    """How far each of the figures rises meanwhile, sampled every 10 ms."""

    def watch() -> None:
        while not done.wait(0.01):
            np.maximum(rises, in_use() - before, out=rises)

    before, done = np.array(in_use()), Event()
    rises = np.zeros_like(before)
    (watcher := Thread(target=watch)).start()
    try:
        yield rises
    finally:
        done.set()
        watcher.join()


def verdict() -> int:
    print(f"All answers are right; {len(missed)} targets missed.")
    return bool(missed)
