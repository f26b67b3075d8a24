"""NumPy and CuPy arrays, handled alike."""

from importlib import import_module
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


def backend(array: Array, name: str) -> Any:
    """The module of cuda/ or cpu/ for the array. Numba is slow to load, and CuPy may be missing."""
    return import_module(f"sigsim_kernels.{'cuda' if on_gpu(array) else 'cpu'}.{name}")


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else array


def to_device(array: Array, *, gpu: bool) -> Array:
    if not gpu:
        return to_host(array)
    from sigsim_kernels.cuda.transfer import to_gpu

    return to_gpu(array)


def sliding(array: Array, width: int) -> Array:
    """A view of every run of this width along the last axis."""
    shape = *array.shape[:-1], max(0, array.shape[-1] - width + 1), width
    strides = *array.strides, array.strides[-1]
    return module_of(array).lib.stride_tricks.as_strided(array, shape, strides)


def running_starts(lengths: Array) -> Array:
    """Zero, then the running sum: where each run of the given lengths starts, and the end."""
    xp = module_of(lengths)
    starts = xp.zeros(len(lengths) + 1, np.int64)
    starts[1:] = xp.cumsum(lengths, dtype=np.int64)
    return starts


def run_of(starts: Array, item: int) -> int:
    return int((starts <= item).sum()) - 1


def run_of_each(starts: Array, count: int) -> Array:
    """The run that each of `count` items lies in, given `running_starts`."""
    xp = module_of(starts)
    if xp is np:
        return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return xp.searchsorted(starts, xp.arange(count), side="right") - 1


def within_runs(items: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """For each run, which of some ascending items it holds, numbered from its start."""
    shares = np.split(items, items.searchsorted(starts[1:-1]))
    return [share - start for share, start in zip(shares, starts, strict=False)]


def run_sums(values: Array, starts: Array) -> Array:
    """The sum of each run of whole numbers, as int64."""
    return module_of(starts).diff(running_starts(values)[starts])


def is_nonzero(values: Array) -> Array:
    """`values != 0`, for which CuPy's float32 arithmetic would take subnormals for zero."""
    if values.dtype == np.float32 and on_gpu(values):
        return module_of(values).ascontiguousarray(values).view(np.int32) << 1 != 0
    return values != 0


def converted(values: Array, dtype: np.typing.DTypeLike) -> Array:
    """`astype`, keeping float32's subnormals on the GPU too."""
    result = values.astype(dtype)
    if values.dtype == np.float32 and result.dtype == np.float64 and on_gpu(values):
        lost = is_nonzero(values) & (result == 0)
        bits = values[lost].view(np.int32)
        result[lost] = (bits & 0x7FFFFF) * module_of(bits).where(bits < 0, -(2.0**-149), 2.0**-149)
    return result


def first_true(mask: Array) -> int | None:
    """The flat index of the first true cell."""
    return int(mask.argmax()) if mask.any() else None
