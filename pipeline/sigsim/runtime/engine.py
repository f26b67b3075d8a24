"""Run tasks on the active Dask client, or else on Dask's local scheduler."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT

if TYPE_CHECKING:
    from distributed import Client


def active_client() -> "Client | None":
    if "distributed" not in sys.modules:  # then there is none, and the import is slow
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def worker_count() -> int:
    client = active_client()
    return max(1, len(client.nthreads())) if client else 1


def compute(tasks: Sequence[Delayed], *, gpu: bool) -> tuple[Any, ...]:
    # One task at a time on a local GPU: that is what bounds its memory.
    local = gpu and active_client() is None and dask.config.get("scheduler", None) is None
    return dask.compute(*tasks, scheduler="sync" if local else None)


def compute_to_the_end(tasks: Sequence[Delayed], *, gpu: bool) -> tuple[Any, ...]:
    """For tasks that write files: where one fails, local ones have stopped before this returns."""
    if gpu or active_client() or dask.config.get("scheduler", None):
        return compute(tasks, gpu=gpu)
    with ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
        return dask.compute(*tasks, scheduler="threads", pool=pool)
