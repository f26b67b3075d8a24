"""Take turns with other processes. The system releases a lock if its holder is killed."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
from filelock import FileLock, Timeout

log = logging.getLogger("sigsim")

LOCK = "_lock"
LOCK_SECONDS = 600
POLL_SECONDS = 0.05


@contextmanager
def locked(folder: Path, rival: str, name: str) -> Iterator[None]:
    """`rival` and `name` are for messages: who else may have it, and what it is called."""
    lock, waiting = FileLock(folder / LOCK), False
    seconds = float(dask.config.get("sigsim.lock-timeout", LOCK_SECONDS))
    deadline = time.monotonic() + seconds
    while True:
        folder.mkdir(exist_ok=True)  # each time, as a library's failed first write removes it
        with suppress(Timeout, FileNotFoundError):
            lock.acquire(timeout=0)
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"another {rival} has held {name} for {seconds:g} s")
        if not waiting:
            log.info("waiting for another %s of %s", rival, name)
        waiting = True
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
