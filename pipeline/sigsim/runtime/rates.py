"""The rows and pairs that a worker has scored, and how fast, as Dask metrics."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sigsim.runtime.engine import this_worker

RECENT_SECONDS = 10
METRICS = {
    "scored_rows": "Rows scored, once for each batch of queries",
    "scored_pairs": "Pairs of a row and a query scored",
    "rows_per_second": "Rows a second, over the tasks that ended recently",
    "pairs_per_second": "Pairs a second, likewise",
}


class _Work(NamedTuple):
    start: float
    stop: float
    rows: int
    pairs: int


class _Meter:
    def __init__(self) -> None:
        self._rows = self._pairs = 0
        self._recent, self._lock = deque[_Work](), Lock()

    def add(self, work: _Work) -> None:
        with self._lock:
            self._rows, self._pairs = self._rows + work.rows, self._pairs + work.pairs
            self._recent.append(work)

    def readings(self) -> dict[str, float]:
        """As floats: a message cannot hold an integer past 64 bits."""
        with self._lock:
            now, recent = time.monotonic(), self._recent
            while recent and recent[0].stop < now - RECENT_SECONDS:
                recent.popleft()
            seconds = now - min((work.start for work in recent), default=now) or 1
            amounts = sum(work.rows for work in recent), sum(work.pairs for work in recent)
            values = self._rows, self._pairs, *(round(each / seconds) for each in amounts)
        return dict(zip(METRICS, map(float, values), strict=True))


_meters: WeakKeyDictionary[Any, _Meter] = WeakKeyDictionary()
_installing = Lock()


@contextmanager
def metered(rows: int, queries: int) -> Iterator[None]:
    start = time.monotonic()
    yield
    if worker := this_worker():
        from distributed.metrics import context_meter

        install_meter(worker)  # it may have joined since the client came
        _meters[worker].add(_Work(start, time.monotonic(), rows, rows * queries))
        context_meter.digest_metric("scored", rows, "rows")
        context_meter.digest_metric("scored", float(rows * queries), "pairs")


def install_meter(dask_worker: Any) -> None:
    """Its heartbeats then carry the readings to the scheduler."""
    with _installing:
        if dask_worker not in _meters:
            meter = _meters[dask_worker] = _Meter()
            own = {name: lambda _, name=name: meter.readings()[name] for name in METRICS}
            dask_worker.metrics = {**dask_worker.metrics, **own}  # its loop may be reading the old
