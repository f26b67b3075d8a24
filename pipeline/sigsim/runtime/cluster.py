"""Start or join a Dask cluster."""

import json
import logging
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import Any

from dask.system import CPU_COUNT
from dask.utils import parse_timedelta
from distributed import Client, LocalCluster
from distributed.comm.addressing import parse_address, parse_host_port

from sigsim.errors import InputError, counted, require_choice, require_count
from sigsim.runtime.devices import DEVICES, resolve_device, this_machine
from sigsim.runtime.readiness import cluster_seconds, is_scheduler_file, prepare, require_workers
from sigsim.runtime.scheduler_plugin import Reporter

log = logging.getLogger("sigsim")

# Dask's default listens on every interface, and the dashboard has no login.
DASHBOARD_ADDRESS = "127.0.0.1:8787"
CORES_A_WORKER = 8
POLL_SECONDS = 0.1
GREETING_SECONDS = 3
GPU_OPTIONS = ("device_memory_limit", "rmm_")  # how the names of dask-cuda's own begin
# Unlike a fixed pool, CUDA's gives back what is idle, and cuML in the client needs the card too.
GROWING_POOL = {"rmm_async": True, "rmm_release_threshold": 0.25}


class _ClientOwningCluster(Client):
    def close(self, *args: Any, **options: Any) -> Any:
        cluster = self.cluster
        # Or it would tell a client that has gone of each worker that stops.
        if cluster is not None and cluster.scheduler is not None:
            cluster.scheduler.plugins.pop(Reporter.name, None)
        try:
            return super().close(*args, **options)
        finally:
            if cluster is not None:
                cluster.close()


def connect(
    address: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    device: str = "auto",
    **options: Any,
) -> Client:
    """A Dask client for the scheduler at an address or in a scheduler file, or for a new cluster.

    A new cluster is a `LocalCUDACluster` where there are GPUs and a `LocalCluster` elsewhere. It
    takes the `options`, and stops when the client closes. With an address, `options` go to the
    `Client`, and `device="gpu"` fails unless every worker can use one.
    """
    require_count("workers", workers)
    require_choice("device", device, DEVICES)
    if address is None:
        client = _started(options.pop("n_workers", workers), device, options)
    elif workers is not None:
        raise InputError("give a scheduler's address or a number of workers, not both")
    else:
        client = _joined(os.fspath(address), options)
    try:
        if address is not None:
            require_workers(client)
        prepare(client)
        if address is not None and device == "gpu":
            resolve_device(device)
    except BaseException:
        client.close()
        raise
    return client


def _joined(given: str, options: dict[str, Any]) -> Client:
    address = _address_in(Path(given)) if is_scheduler_file(given) else given
    try:
        scheme, place = parse_address(address)
        host, port = parse_host_port(place, default_port=8786)
        if scheme in ("http", "https") or not host or not 0 < port < 2**16:
            raise ValueError
        address = address if place.endswith(f":{port}") else f"{address}:{port}"
    except (ValueError, TypeError):
        wanted = "an address like tcp://host:8786, nor a scheduler file"
        raise InputError(f"{address!r} is not {wanted}") from None
    options = {"timeout": cluster_seconds(), **options}
    try:
        seconds = parse_timedelta(options["timeout"]) + GREETING_SECONDS
        return _within(seconds, partial(Client, address, **options))
    except OSError as error:
        cause = str(error.__cause__ or error).rpartition(": ")[2] or "another program may be there"
        raise ConnectionError(f"no Dask scheduler answers at {address} ({cause})") from None


def _within(seconds: float, connecting: Callable[[], Client]) -> Client:
    """Dask would wait for ever for a greeting from whatever has taken the connection."""

    def attempt() -> None:
        try:
            outcome.set_result(connecting())
        except Exception as error:
            outcome.set_exception(error)

    outcome: Future[Client] = Future()
    Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(seconds)
    except BaseException:
        outcome.add_done_callback(lambda late: late.exception() or late.result().close())
        raise


def _address_in(path: Path) -> str:
    """Dask would wait for ever for the file to appear."""
    deadline = time.monotonic() + (seconds := cluster_seconds())
    while not (path.exists() and path.stat().st_size):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the scheduler file {path} has not appeared in {seconds:g} s")
        time.sleep(POLL_SECONDS)
    try:
        return str(json.loads(path.read_bytes())["address"])
    except (ValueError, LookupError, TypeError, IsADirectoryError):
        raise InputError(f"{path} is no scheduler file: JSON with an 'address'") from None


def _started(workers: int | None, device: str, options: dict[str, Any]) -> Client:
    options = {"dashboard_address": DASHBOARD_ADDRESS, **options}
    gpu = resolve_device(device, {"this machine": this_machine()}).gpu
    return _ClientOwningCluster((_gpu_cluster if gpu else _cpu_cluster)(workers, options))


def _gpu_cluster(workers: int | None, options: dict[str, Any]) -> LocalCluster:
    gpus = this_machine().gpus
    if find_spec("dask_cuda") and (workers or gpus) <= gpus:
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(n_workers=workers, **_with_pool(options))
    remedy = f"install dask-cuda and ask for at most {counted(gpus, 'worker')}"
    if gpus > 1:
        warnings.warn(f"all workers share one GPU; to use the {gpus}, {remedy}", stacklevel=4)
    if unused := _take_gpu_options(options):
        warnings.warn(f"{unused} will have no effect; for that, {remedy}", stacklevel=4)
    return LocalCluster(n_workers=workers or 1, **{"threads_per_worker": 1, **options})


def _with_pool(options: dict[str, Any]) -> dict[str, Any]:
    """One pool for cuDF and CuPy, unless the caller has settled that. A size of 0 is no pool."""
    if options.get("rmm_pool_size") in (0, "0"):
        return options | {"rmm_pool_size": None}
    if not find_spec("rmm"):  # then CuPy's own pool serves
        return options
    # UCX shares memory between processes, which it can do only with a fixed pool.
    chosen = any(name.startswith(("rmm_", "enable_", "protocol")) for name in options)
    pool = {} if chosen else GROWING_POOL
    if pool or options.get("rmm_pool_size"):
        return {**pool, "rmm_allocator_external_lib_list": ["cupy"], **options}
    return options


def _cpu_cluster(workers: int | None, options: dict[str, Any]) -> LocalCluster:
    if unused := _take_gpu_options(options):  # so that one job suits a laptop and a node
        log.info("the CPU has no use for %s", unused)
    workers = workers or max(1, CPU_COUNT // CORES_A_WORKER)
    threads = options.setdefault("threads_per_worker", max(1, CPU_COUNT // workers))
    if options.get("processes", True):
        hidden_gpus = {"NUMBA_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": ""}
        options["env"] = {**hidden_gpus, **options.get("env", {})}
    return LocalCluster(n_workers=workers, **options)


def _take_gpu_options(options: dict[str, Any]) -> str:
    names = [name for name in options if name.startswith(GPU_OPTIONS)]
    for name in names:
        del options[name]
    return " and ".join(names)
