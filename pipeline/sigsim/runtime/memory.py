"""How much memory there is for tables and for results."""

from functools import cache
from pathlib import Path
from typing import Any

import psutil

from sigsim.runtime.devices import this_machine
from sigsim.runtime.engine import active_client
from sigsim.runtime.readiness import on_workers


@cache
def host_bytes() -> int:
    installed = psutil.virtual_memory().total
    try:
        return min(installed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or one without a limit
        return installed


def worker_bytes(*, gpu: bool) -> dict[str, int]:
    """What each worker has for signatures, by its address; without a client, this process."""
    client = active_client()
    return on_workers(client, _own_bytes, gpu) if client else {"": _own_bytes(gpu)}


def _own_bytes(gpu: bool, dask_worker: Any = None) -> int:
    if gpu:
        # dask-cuda's store spills beyond its size, the device_memory_limit.
        store = dask_worker and getattr(dask_worker.data, "device_buffer", None)
        return int(getattr(store, "n", 0) or this_machine().gpu_bytes)
    return (dask_worker and dask_worker.memory_manager.memory_limit) or host_bytes()
