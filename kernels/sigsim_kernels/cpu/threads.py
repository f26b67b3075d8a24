"""The threads that run the kernels, which release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(_pool(os.getpid()).map(function, items))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork.

    Numba's `parallel=True` is avoided: its default layer aborts when two Dask threads enter it.
    """
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="sigsim")
