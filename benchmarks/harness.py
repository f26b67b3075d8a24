"""Measure time and memory, and record the figures with their targets."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil


class Figure(NamedTuple):
    work: str
    what: str
    value: float
    unit: str
    at_most: float = 0
    at_least: float = 0
    chart: str = ""  # the group of bars that it belongs to

    @property
    def missed(self) -> bool:
        return bool(self.at_most and self.value > self.at_most) or self.value < self.at_least


class Timing(NamedTuple):
    result: Any
    seconds: float  # the median of the repeats
    first_seconds: float


figures: list[Figure] = []
_works: list[str] = []


def begin(work: str) -> None:
    """Name the work that the next figures are of."""
    _works.append(work)
    print(work, flush=True)


def report(what: str, value: float, unit: str, **more: Any) -> None:
    figures.append(figure := Figure(_works[-1], what, float(value), unit, **more))
    print(f"  {what:<60}{value:>10.3g} {unit}{'  MISSED' * figure.missed}", flush=True)


def timed_once(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def timed_with_first(call: Callable[[], Any], repeats: int) -> Timing:
    """A frame must come out the same each time."""
    (result, first_seconds), times = timed_once(call), []
    for _ in range(repeats):
        again, seconds = timed_once(call)
        times.append(seconds)
        assert not isinstance(result, pd.DataFrame) or again.equals(result)
    return Timing(result, statistics.median(times), first_seconds)


def timed(call: Callable[[], Any], repeats: int) -> tuple[Any, float]:
    """The result and the median time, after one call that may compile."""
    return timed_with_first(call, repeats)[:2]


def report_search(
    tool: str, timing: Timing, pairs: int, loading: float | None = None, **more: Any
) -> None:
    """`loading`: the seconds that it took to bring the rows into the tool's own form."""
    report(tool, pairs / timing.seconds, "pairs/s", **more)
    report(f"{tool}: a call", timing.seconds, "s")
    report(f"{tool}: first call", timing.first_seconds, "s")
    if loading is not None:
        report(f"{tool}: loading", loading, "s")


def in_folder(case: Callable[[Path, int], None]) -> Callable[[Any, int], None]:
    """For a case that needs a temporary folder, and no molecules."""

    def run(_: Any, rows: int) -> None:
        with TemporaryDirectory() as folder:
            case(Path(folder), rows)

    return run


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
