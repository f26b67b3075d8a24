"""The one way to start a kernel. An array gets in only through `address`, which checks it."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import TypeAlias

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.cuda.programs import COMPILER_OPTIONS, Program

SCRATCH_KEPT_BYTES = 1 << 27

Field: TypeAlias = int | float
Argument: TypeAlias = Field | tuple[Field, ...]  # a tuple is a struct


def address(array: Array | None, dtype: np.typing.DTypeLike, *, alignment: int = 1) -> int:
    """The pointer to a contiguous array on the current GPU. The caller keeps the array alive."""
    if array is None:
        return 0
    if not isinstance(array, cupy.ndarray) or array.dtype != dtype:
        found = f"{type(array).__module__} {getattr(array, 'dtype', '')}"
        raise TypeError(f"a kernel needs a CuPy array of {np.dtype(dtype)}, not {found}")
    if not array.flags.c_contiguous or array.data.ptr % alignment:
        raise ValueError(f"a kernel needs a C-contiguous array aligned to {alignment} bytes")
    if array.size and array.data.device_id != cupy.cuda.runtime.getDevice():
        raise ValueError(f"an array is on GPU {array.data.device_id}, which is not the current one")
    return array.data.ptr


def launch(program: Program, grid: tuple[int, ...], *arguments: Argument) -> None:
    _compiled(program)(grid, (program.threads,), tuple(_packed(each) for each in arguments))


def has_bit_tensor_cores() -> bool:
    return int(cupy.cuda.Device().compute_capability) >= 80


@contextmanager
def scratch_memory() -> Iterator[None]:
    """Allocate from a small pool of our own: once cuDF is imported, CuPy may have none."""
    pool = _scratch_pool(cupy.cuda.get_allocator())
    try:
        with cupy.cuda.using_allocator(pool.malloc):
            yield
    finally:
        if pool.total_bytes() > SCRATCH_KEPT_BYTES:
            pool.free_all_blocks()


@lru_cache(maxsize=1)
def _scratch_pool(allocate: Callable[[int], cupy.cuda.MemoryPointer]) -> cupy.cuda.MemoryPool:
    return cupy.cuda.MemoryPool(allocate)


@cache
def _compiled(program: Program) -> cupy.RawKernel:
    return cupy.RawKernel(program.source(), program.name, options=COMPILER_OPTIONS)


def _packed(argument: Argument) -> Field | np.ndarray:
    fields = argument if isinstance(argument, tuple) else (argument,)
    if not all(isinstance(field, int | float) for field in fields):
        raise TypeError("a kernel takes Python numbers only; pass an array through address()")
    if not isinstance(argument, tuple):
        return argument
    layout = "".join("d" if isinstance(field, float) else "q" for field in fields)
    # CuPy passes a structured array of one element by value.
    return np.frombuffer(bytearray(struct.pack(layout, *fields)), _struct_dtype(len(fields)))


@cache
def _struct_dtype(fields: int) -> np.dtype:
    return np.dtype([("fields", np.int64, fields)])
