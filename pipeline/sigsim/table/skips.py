"""The rows that `on_error="skip"` leaves out. Workers find them; the caller hears of each once."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import pandas as pd

from sigsim.errors import SkippedRowWarning
from sigsim.runtime.engine import active_client, this_worker
from sigsim.table.partition import Partition
from sigsim_kernels.errors import BadRowError

TOPIC = "sigsim-skipped"

_logs: WeakValueDictionary[str, SkipLog] = WeakValueDictionary()
_recording = Lock()


class Skipped(NamedTuple):
    partition: int
    row: int  # of the partition's origin
    id: str | None
    place: str
    reason: str


class SkipLog:
    """One table's. Its tasks carry only the token."""

    def __init__(self) -> None:
        self.token = uuid4().hex
        self.rows: dict[tuple[int, int], Skipped] = {}
        _logs[self.token] = self

    def listen(self) -> None:
        """Call this before the table's tasks are submitted."""
        if client := active_client():
            client.subscribe_topic(TOPIC, _on_event)

    def restore(self, rows: Iterable[Sequence[Any]]) -> None:
        """What an earlier run of the same work found."""
        _record(self.token, [Skipped(*each) for each in rows])

    def found(self) -> list[Skipped]:
        """So far, in the table's order."""
        with _recording:
            return sorted(self.rows.values(), key=lambda each: each[:2])

    def frame(self) -> pd.DataFrame:
        rows = [each[2:] for each in self.found()]
        return pd.DataFrame(rows, columns=["id", "place", "reason"])


def report(token: str, part: Partition, faults: Iterable[BadRowError]) -> None:
    """`part` still holds the rows."""
    skipped = []
    for fault in sorted(faults, key=lambda each: each.row):
        row, id = part.source_row(fault.row), part.metadata[0][fault.row].as_py()
        place = part.origin.place(row, fault.column, part.features)
        skipped.append(
            Skipped(part.number, row, id if id is None else str(id), place, fault.reason)
        )
    if worker := this_worker():
        # It travels the way of the task's own result, and ahead of it.
        worker.log_event(TOPIC, {"token": token, "rows": [list(each) for each in skipped]})
    else:
        _record(token, skipped)


def _on_event(event: tuple[float, dict[str, Any]]) -> None:
    _record(event[1]["token"], [Skipped(*each) for each in event[1]["rows"]])


def _record(token: str, skipped: Sequence[Skipped]) -> None:
    log = _logs.get(token)
    known = log.rows if log else {}  # a lazy result may outlive its table
    with _recording:
        new = [each for each in skipped if known.setdefault(each[:2], each) is each]
    for each in new:
        id = "" if each.id is None else f", id {each.id!r}"
        # With no registry, so that Python does not hide it when the file is opened again.
        message = f"skipped {each.place}{id}: {each.reason}"
        warnings.warn_explicit(message, SkippedRowWarning, "sigsim", 0)
