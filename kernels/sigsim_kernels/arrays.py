"""NumPy and CuPy arrays, handled alike."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array; CuPy may not be installed


def on_gpu(array: Array) -> bool:
    return not isinstance(array, np.ndarray) and hasattr(array, "__cuda_array_interface__")


def array_module(gpu: bool) -> Any:
    if not gpu:
        return np
    import cupy

    return cupy


def module_of(array: Array) -> Any:
    return array_module(on_gpu(array))


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else array


def to_device(array: Array, *, gpu: bool) -> Array:
    return array_module(True).asarray(array) if gpu else to_host(array)


def running_starts(lengths: Array) -> Array:
    """Zero, then the running sum: where each run of the given lengths starts, and the end."""
    xp = module_of(lengths)
    starts = xp.zeros(len(lengths) + 1, np.int64)
    starts[1:] = xp.cumsum(lengths, dtype=np.int64)
    return starts


def run_of_each(starts: Array, count: int) -> Array:
    """The run that each of `count` items lies in, given `running_starts`."""
    xp = module_of(starts)
    return xp.searchsorted(starts, xp.arange(count), side="right") - 1


def first_true(mask: Array) -> int | None:
    """The flat index of the first true cell."""
    return int(mask.argmax()) if mask.any() else None
