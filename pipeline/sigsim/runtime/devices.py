"""Resolve `device=` by what the workers have."""

import ctypes
import warnings
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from sigsim.errors import DeviceError, require_choice
from sigsim.runtime.engine import active_client
from sigsim.runtime.readiness import on_workers, prepare, require_workers

DEVICES = ("auto", "cpu", "gpu")


class Device(NamedTuple):
    gpu: bool = False
    cudf: bool = False

    @property
    def name(self) -> str:
        return "gpu" if self.gpu else "cpu"

    @property
    def gpu_here(self) -> bool:
        """A client with no GPU of its own has to hold, and describe, GPU arrays with NumPy."""
        return self.gpu and not this_machine().problem


class Machine(NamedTuple):
    """What one process has."""

    gpus: int  # that the driver shows, usable or not
    cuda: int  # the driver's major CUDA version
    problem: str  # why no GPU can be used; empty if one can
    gpu_name: str = ""
    gpu_bytes: int = 0
    cudf: bool = False

    @property
    def extra(self) -> str:
        return "cuda12" if self.cuda == 12 else "cuda13"


@cache
def this_machine() -> Machine:
    gpus, cuda = _ask_driver()
    machine = Machine(gpus, cuda, "")
    if not gpus:
        return machine._replace(
            problem="no NVIDIA GPU is visible" + ("" if cuda else " (no driver)")
        )
    try:
        import cupy

        cupy.cuda.nvrtc.getVersion()
        card = cupy.cuda.runtime.getDeviceProperties(0)
    except Exception as error:  # a broken install fails in many ways; each is reported
        cause = "CuPy is not installed" if find_spec("cupy") is None else f"CuPy fails: {error}"
        return machine._replace(problem=f"{cause}; install sigsim's {machine.extra} extra")
    cudf = all(find_spec(name) for name in ("cudf", "dask_cudf"))
    return Machine(gpus, cuda, "", card["name"].decode(), card["totalGlobalMem"], cudf)


def worker_machines() -> dict[str, Machine]:
    """By worker address; without a client, this process alone."""
    client = active_client()
    if client is None:
        return {"this machine": this_machine()}
    while not (machines := on_workers(client, this_machine)):
        require_workers(client)
    return machines


def resolve_device(requested: str, machines: dict[str, Machine] | None = None) -> Device:
    require_choice("device", requested, DEVICES)
    if machines is None and (client := active_client()):
        prepare(client)
    if requested == "cpu":
        return Device()
    machines = machines or worker_machines()
    for place, machine in machines.items():
        if not machine.problem:
            continue
        if requested == "gpu":
            raise DeviceError(f"the GPU cannot be used on {place}: {machine.problem}")
        if any(each.gpus for each in machines.values()):
            message = f"using the CPU, as the GPU cannot be used on {place}: {machine.problem}"
            warnings.warn(message, stacklevel=3)
        return Device()
    # A Dask-cuDF frame needs cuDF where it is described, as well as where it is computed.
    return Device(True, all(machine.cudf for machine in (this_machine(), *machines.values())))


def _ask_driver() -> tuple[int, int]:
    """The number of GPUs and the major CUDA version, found without CuPy and without a context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, 0
    count, version = ctypes.c_int(0), ctypes.c_int(0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value, version.value // 1000
