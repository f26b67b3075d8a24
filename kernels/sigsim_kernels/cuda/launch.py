"""The one way to start a kernel. An array gets in only through `address`, which checks it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from struct import pack
from typing import TypeAlias

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.cuda.programs import COMPILER_OPTIONS, HOPPER_ONLY, Program

SCRATCH_KEPT_BYTES = 1 << 27

Struct: TypeAlias = np.ndarray  # CuPy passes a structured array of one element by value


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


def struct(*fields: int | float) -> Struct:
    """A C struct of 8-byte fields, to pass by value."""
    layout = "".join(["d" if isinstance(field, float) else "q" for field in fields])
    return np.frombuffer(bytearray(pack(layout, *fields)), _struct_dtype(len(fields)))


def launch(program: Program, grid: tuple[int, ...], *arguments: int | Struct) -> None:
    for argument in arguments:
        if not isinstance(argument, int) and not (
            isinstance(argument, np.ndarray) and argument.dtype.names
        ):
            raise TypeError("a kernel takes integers and structs; pass an array through address()")
    kernel = _compiled(program)
    if program.shared_bytes:  # a setting of each device
        kernel.max_dynamic_shared_size_bytes = program.shared_bytes
    kernel(grid, (program.threads,), arguments, shared_mem=program.shared_bytes)


def launch_threads(program: Program, threads: int, *arguments: int | Struct) -> None:
    """At least this many threads, in a grid of one dimension."""
    if threads:
        launch(program, (-(-threads // program.threads),), *arguments)


def upload(array: np.ndarray) -> Array:
    """For small arrays, where `cupy.asarray` spends most of its time on pinned staging."""
    array = np.ascontiguousarray(array)
    copy = cupy.empty(array.shape, array.dtype)
    copy.set(array)
    return copy


def multiprocessors() -> int:
    return cupy.cuda.Device().attributes["MultiProcessorCount"]


def has_bit_tensor_cores() -> bool:
    return int(cupy.cuda.Device().compute_capability) >= 80


def has_warpgroups() -> bool:
    return cupy.cuda.Device().compute_capability == "90" and _compiles_for_hopper()


@cache
def _compiles_for_hopper() -> bool:
    """CuPy adds a target of its own, and older versions of NVRTC refuse to be given two."""
    source = 'extern "C" __global__ void probe() { asm volatile("wgmma.fence.sync.aligned;"); }'
    try:
        cupy.RawKernel(source, "probe", options=(HOPPER_ONLY,)).compile()
    except cupy.cuda.compiler.CompileException:
        return False
    return True


@contextmanager
def scratch_memory() -> Iterator[None]:
    """Allocate from a pool: a small one of our own if CuPy has none, as after importing cuDF."""
    allocate = cupy.cuda.get_allocator()
    if isinstance(getattr(allocate, "__self__", None), cupy.cuda.MemoryPool):
        yield
        return
    pool = _scratch_pool(allocate)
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
    options = *COMPILER_OPTIONS, *program.options
    return cupy.RawKernel(program.source(), program.name, options=options)


@cache
def _struct_dtype(fields: int) -> np.dtype:
    return np.dtype([("fields", np.int64, fields)])
