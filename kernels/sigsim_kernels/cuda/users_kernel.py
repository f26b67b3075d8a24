"""Inspect and launch a kernel that a user wrote."""

from collections.abc import Sequence
from typing import NamedTuple

import cupy
import numpy as np

from sigsim_kernels.arrays import Array, to_device
from sigsim_kernels.cuda.programs import with_parameter_probe

MOST_PARAMETERS = 1 << 15  # a kernel's take at most this many bytes


class Parameter(NamedTuple):
    pointer: bool
    dtype: np.dtype | None  # None for a struct, a half, a complex number or void


def parameters_of(kernel: cupy.RawKernel) -> list[Parameter] | None:
    """Compiles it. None where its source does not tell, as for a template or a PTX file."""
    kernel.compile()
    if not kernel.code:
        return None
    source = with_parameter_probe(kernel.code, kernel.name)
    probe = cupy.RawKernel(source, "sigsim_parameters", kernel.options, kernel.backend)
    codes = cupy.zeros(1 + MOST_PARAMETERS, np.int32)
    try:
        probe((1,), (1,), (codes,))
    except cupy.cuda.compiler.CompileException:
        return None
    count, *found = codes.tolist()
    return [
        Parameter(
            bool(code >> 16),
            np.dtype(f"{chr(code >> 8 & 255)}{code & 255}") if code & 255 else None,
        )
        for code in found[:count]
    ]


def mapped(
    kernel: cupy.RawKernel,
    blocks: Sequence[Array],
    dtype: np.dtype,
    scalars: Sequence[np.generic],
    threads: int,
) -> Array:
    """A new block of the blocks' broadcast shape, for each of whose cells a thread is started."""
    arrays = [to_device(block, gpu=True) for block in blocks]
    if any(array.size and array.device != cupy.cuda.Device() for array in arrays):
        raise ValueError("a block is on a GPU that is not the current one")
    # A field of a structured array may step by part of an element.
    arrays = [a.copy() if any(step % a.itemsize for step in a.strides) else a for a in arrays]
    result = cupy.zeros(np.broadcast_shapes(*(array.shape for array in arrays)), dtype)
    if result.size:
        views = [cupy.broadcast_to(array, result.shape) for array in arrays]
        strides = [step // view.itemsize for view in views for step in view.strides]
        sizes = map(np.int64, (*result.shape, *strides))
        kernel((-(-result.size // threads),), (threads,), (*views, result, *sizes, *scalars))
    return result
