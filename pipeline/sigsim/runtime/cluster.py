"""Start or join a Dask cluster."""

import warnings
from importlib.util import find_spec
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.comm.addressing import parse_address, parse_host_port

from sigsim.errors import InputError, require_count
from sigsim.runtime.devices import resolve_device, this_machine

# Dask's default listens on every interface, and the dashboard has no login.
DASHBOARD_ADDRESS = "127.0.0.1:8787"
CORES_A_WORKER = 8


class _ClientOwningCluster(Client):
    def close(self, *args: Any, **options: Any) -> Any:
        cluster = self.cluster
        try:
            return super().close(*args, **options)
        finally:
            if cluster is not None:
                cluster.close()


def connect(
    address: str | None = None, *, workers: int | None = None, device: str = "auto", **options: Any
) -> Client:
    """A Dask client for the scheduler at `address`, or for a new cluster on this machine.

    A new cluster is a `LocalCUDACluster` where there are GPUs and a `LocalCluster` elsewhere. It
    takes the `options`, and stops when the client closes. With an address, `options` go to the
    `Client`.
    """
    require_count("workers", workers)
    if address is not None:
        if workers is not None:
            raise InputError("give a scheduler's address or a number of workers, not both")
        try:
            parse_host_port(parse_address(address)[1], default_port=8786)
        except (ValueError, TypeError):
            raise InputError(f"{address!r} is not an address like tcp://host:8786") from None
        return Client(address, **options)
    options = {"dashboard_address": DASHBOARD_ADDRESS, **options}
    workers = options.pop("n_workers", workers)
    gpu = resolve_device(device, {"this machine": this_machine()}).gpu
    return _ClientOwningCluster((_gpu_cluster if gpu else _cpu_cluster)(workers, options))


def _gpu_cluster(workers: int | None, options: dict[str, Any]) -> LocalCluster:
    gpus = this_machine().gpus
    if find_spec("dask_cuda") and (workers or gpus) <= gpus:
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(n_workers=workers, **options)
    if gpus > 1:
        message = f"all workers share one GPU; to use the {gpus}, install dask-cuda and ask for"
        warnings.warn(f"{message} at most {gpus} workers", stacklevel=3)
    return LocalCluster(n_workers=workers or 1, **{"threads_per_worker": 1, **options})


def _cpu_cluster(workers: int | None, options: dict[str, Any]) -> LocalCluster:
    workers = workers or max(1, CPU_COUNT // CORES_A_WORKER)
    threads = options.setdefault("threads_per_worker", max(1, CPU_COUNT // workers))
    if options.get("processes", True):
        hidden_gpus = {"NUMBA_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": ""}
        options["env"] = {**hidden_gpus, **options.get("env", {})}
    return LocalCluster(n_workers=workers, **options)
