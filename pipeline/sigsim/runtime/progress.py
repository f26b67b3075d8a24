"""Progress of long work: bars in a notebook or on a terminal, or lines in a log.

Only the outermost is shown.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from threading import Event, Lock, Thread, get_ident
from typing import Any

import dask
from dask.callbacks import Callback
from dask.utils import key_split

DELAY_SECONDS = 2  # before a bar appears
TICK_SECONDS = 0.5
LOG_SECONDS = 60  # between lines

_showing = Lock()


@contextmanager
def progress(name: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """A function to call with each amount of work that is done."""
    with _bar(name, total, unit) as bar:
        yield bar.update if bar is not None else lambda done: None


def busy(name: str) -> AbstractContextManager[object]:
    """For work that does not say how far it is. Only the time is shown."""
    return _bar(name, None, "")


@contextmanager
def task_progress() -> Iterator[None]:
    """For what this thread computes on a local scheduler."""
    with _bar("", None, "tasks") as bar:
        if bar is None:
            yield
            return
        thread = get_ident()

        def advance(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
            if get_ident() == thread:
                stages = "finished", "running", "ready", "waiting"
                bar.total, bar.desc = sum(len(state[s]) for s in stages), key_split(key)
                bar.update()

        with Callback(posttask=advance):
            yield


def wait_with_progress(name: str, futures: Sequence[Any]) -> None:
    """Returns early if one fails, or if no bar is to be shown."""
    from distributed import as_completed

    with _bar(name, len(futures), "partitions") as bar:
        for future in () if bar is None else as_completed(futures):
            if future.status != "finished":
                return
            bar.update()


@contextmanager
def _bar(name: str, total: int | None, unit: str) -> Iterator[Any]:
    if not _wanted() or not _showing.acquire(blocking=False):
        yield None
        return
    try:
        from tqdm import tqdm  # text, which a notebook shows without widgets

        style: dict[str, Any] = {"delay": DELAY_SECONDS, "unit": f" {unit}", "miniters": 0}
        if dask.config.get("sigsim.progress", None) == "log":
            style |= {"file": _Log(), "delay": LOG_SECONDS, "mininterval": LOG_SECONDS}
            style["bar_format"] = "{desc}: {n_fmt} of {total_fmt}{unit} in {elapsed}"
        if not unit:
            style["bar_format"] = "{desc}: {elapsed}"
        with tqdm(desc=name, total=total, leave=False, **style) as bar, _ticking(bar):
            yield bar
    finally:
        _showing.release()


class _Log:
    """What tqdm takes for a file."""

    def write(self, text: str) -> None:
        if line := text.strip():
            logging.getLogger("sigsim").info("%s", line)


@contextmanager
def _ticking(bar: Any) -> Iterator[None]:
    """So that it appears, and its clock runs, in the middle of a long step."""

    def tick() -> None:
        while not done.wait(TICK_SECONDS):
            bar.update(0)

    done = Event()
    (ticker := Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def _wanted() -> bool:
    if (setting := dask.config.get("sigsim.progress", None)) is not None:
        return bool(setting)
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
