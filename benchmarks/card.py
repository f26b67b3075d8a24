"""Run a benchmark's cases on one GPU. The targets are for an H100."""

import argparse
import gc
from collections.abc import Callable
from typing import Any

import cupy

from harness import host_gigabytes, verdict

Cases = dict[str, tuple[Callable[..., None], int]]  # with the number of rows for each


def run_cases(
    cases: Cases, description: str, parents: str = "", read: Callable[[str], Any] | None = None
) -> int:
    """With `read`, a case gets the parents of its rows before their number."""
    parser = argparse.ArgumentParser(description=description)
    if read:
        parser.add_argument("parents", help=parents)
    parser.add_argument("--case", choices=cases, action="append", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of rows")
    arguments = parser.parse_args()
    given = [read(arguments.parents)] if read else []
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}; rows grown from {given[0].shape[0]:,} fingerprints" if given else card)
    for name in arguments.case or cases:
        run, rows = cases[name]
        release()
        run(*given, int(rows * arguments.scale))
    return verdict()


def gpu_gigabytes() -> float:
    """All that is in use on the card. CuPy's pool gives nothing back, so this is near the peak."""
    free, total = cupy.cuda.Device().mem_info
    return (total - free) / 1e9


def host_and_gpu_gigabytes() -> list[float]:
    return [*host_gigabytes(), gpu_gigabytes()]


def release() -> None:
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
