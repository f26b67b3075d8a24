"""Timing and targets. A benchmark's exit status is 1 if it misses a target."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import pandas as pd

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


def verdict() -> int:
    print(f"All answers are right; {len(missed)} targets missed.")
    return bool(missed)
