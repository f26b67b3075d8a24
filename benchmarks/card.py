"""Run a benchmark's cases on one GPU. The targets are for an H100."""

import argparse
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

import cupy
import numpy as np
import psutil

from harness import verdict

Cases = dict[str, tuple[Callable[[Any, int], None], int]]  # with the number of rows for each


def run_cases(cases: Cases, description: str, parents: str, read: Callable[[str], Any]) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parents", help=parents)
    parser.add_argument("--case", choices=cases, action="append", help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of rows")
    arguments = parser.parse_args()
    fingerprints = read(arguments.parents)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}; rows grown from {len(fingerprints):,} fingerprints")
    for name in arguments.case or cases:
        run, rows = cases[name]
        release()
        run(fingerprints, int(rows * arguments.scale))
    return verdict()


def gpu_gigabytes() -> float:
    """All that is in use on the card. CuPy's pool gives nothing back, so this is near the peak."""
    free, total = cupy.cuda.Device().mem_info
    return (total - free) / 1e9


@contextmanager
def memory_peaks() -> Iterator[np.ndarray]:
    """How far the host's and the GPU's gigabytes in use rise meanwhile, sampled every 10 ms."""

    def in_use() -> np.ndarray:
        return np.array([psutil.Process().memory_info().rss / 1e9, gpu_gigabytes()])

    def watch() -> None:
        while not done.wait(0.01):
            np.maximum(rises, in_use() - before, out=rises)

    before, rises, done = in_use(), np.zeros(2), Event()
    (watcher := Thread(target=watch)).start()
    try:
        yield rises
    finally:
        done.set()
        watcher.join()


def release() -> None:
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
