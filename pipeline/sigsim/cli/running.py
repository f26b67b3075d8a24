"""The cluster that a command runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import sigsim
from sigsim.cli.terminal import tell


@contextmanager
def cluster(scheduler: str | None, workers: int | None, device: str) -> Iterator[None]:
    if scheduler is None and workers is None:
        yield
        return
    # A worker's error comes back to us and is reported once.
    quiet = {} if scheduler else {"silence_logs": logging.CRITICAL}
    with sigsim.connect(scheduler, workers=workers, device=device, **quiet) as client:
        tell(f"dashboard at {client.dashboard_link}")
        yield
