"""A user's own RawKernel, mapped over the blocks of Dask arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask.array as da
import numpy as np

from sigsim.errors import InputError, checked_count
from sigsim.runtime.devices import resolve_device, this_machine
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import task
from sigsim_kernels.arrays import Array, array_module, on_gpu

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from sigsim_kernels.cuda.users_kernel import Parameter

MOST_THREADS = 1024


def map_kernel(
    kernel: Any,
    *arrays: Any,
    dtypes: Sequence[DTypeLike] | None = None,
    out_dtype: DTypeLike | None = None,
    args: Sequence[Any] = (),
    threads: int = 256,
) -> da.Array:
    """Run a `cupy.RawKernel` on each block of the arrays, which are broadcast as in NumPy.

    It is started with at least one thread, numbered along x, for each cell of a block. It takes:
    a pointer for each array; a pointer to the result, in C order; the block's shape; each array's
    strides in elements, with 0 where it is broadcast; and `args`. Shapes and strides are one
    `long long` for each dimension of the result.

    arrays: Dask arrays of CuPy blocks. NumPy blocks and plain arrays are moved to the GPU.
    dtypes, out_dtype: the arrays' types and the result's; by default, those of the kernel's
        pointers. Any disagreement is an error, and nothing is converted.
    args: numbers, which take the types of their parameters.
    threads: of a thread block.
    """
    resolve_device("gpu")
    if type(kernel).__name__ != "RawKernel":
        raise InputError(f"map_kernel takes a cupy.RawKernel, not {type(kernel).__name__}")
    if not isinstance(args, list | tuple):
        raise InputError(f"args must be a tuple of numbers, not {type(args).__name__}")
    checked_count("threads", threads)
    if threads > MOST_THREADS:
        raise InputError(f"threads must be at most {MOST_THREADS}, not {threads}")
    operands = [_operand(array, number) for number, array in enumerate(arrays)]
    dimensions = _dimensions(operands)
    (parameters,) = compute([task("compile", partial(_compiled, kernel))], gpu=True)

    count, sizes = len(operands), dimensions * (len(operands) + 1)
    pointers: Sequence[np.dtype | None] = [None] * (count + 1)
    numbers: Sequence[np.dtype | None] = [None] * len(args)
    if parameters is not None:
        _check_layout(kernel.name, parameters, count, sizes, len(args))
        pointers = [each.dtype for each in parameters[: count + 1]]
        numbers = [each.dtype for each in parameters[count + 1 + sizes :]]
    types, result_type = _types(operands, dtypes, out_dtype, pointers)
    scalars = [
        _scalar(*pair, number) for number, pair in enumerate(zip(args, numbers, strict=True))
    ]

    axes = tuple(range(dimensions))
    pairs = [each for array in operands for each in (array, axes[dimensions - array.ndim :])]
    meta = array_module(not this_machine().problem).empty((0,) * dimensions, result_type)
    run = partial(_on_blocks, kernel, types, result_type, scalars, int(threads))
    return da.blockwise(
        run, axes, *pairs, name=f"map-kernel-{uuid4().hex}", meta=meta, dtype=result_type
    )


def _operand(array: Any, number: int) -> da.Array:
    if not isinstance(array, da.Array):
        if not (isinstance(array, np.ndarray) or on_gpu(array)) or np.ma.isMaskedArray(array):
            found = f"not {type(array).__name__}; numbers go in args"
            raise InputError(f"array {number} must be a Dask, CuPy or NumPy array, {found}")
        array = array_module(True).asarray(array) if on_gpu(array) else array
        return da.from_array(array, chunks=-1, name=False, asarray=False)
    if hasattr(array._meta, "tocsr") or np.ma.isMaskedArray(array._meta):
        raise InputError(f"array {number} must have plain blocks, not {type(array._meta).__name__}")
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _dimensions(operands: Sequence[da.Array]) -> int:
    if not operands:
        raise InputError("map_kernel needs at least one array")
    shapes = [array.shape for array in operands]
    try:
        return len(np.broadcast_shapes(*shapes))
    except ValueError:
        raise InputError(f"the shapes {', '.join(map(str, shapes))} do not broadcast") from None


def _compiled(kernel: Any) -> list[Parameter] | None:
    import cupy

    from sigsim_kernels.cuda.users_kernel import parameters_of

    try:
        return parameters_of(kernel)
    except cupy.cuda.compiler.CompileException as error:
        raise InputError(f"the kernel {kernel.name} does not compile:\n{error}") from None
    except cupy.cuda.driver.CUDADriverError as error:
        if "NOT_FOUND" not in str(error):
            raise
        raise InputError(f'the source has no extern "C" kernel named {kernel.name}') from None


def _check_layout(
    name: str, parameters: Sequence[Parameter], arrays: int, sizes: int, args: int
) -> None:
    wanted = (
        f"{arrays + 1} pointers (the arrays, then the result), {sizes} long long "
        f"(the shape, then each array's strides) and {args} from args"
    )
    if len(parameters) != arrays + 1 + sizes + args:
        raise InputError(f"the kernel {name} has {len(parameters)} parameters, but gets {wanted}")
    for place, (pointer, dtype) in enumerate(parameters):
        is_size = arrays < place <= arrays + sizes
        if pointer != (place <= arrays) or (is_size and (dtype is None or dtype != np.int64)):
            found = "a pointer" if pointer else dtype or "another type"
            raise InputError(
                f"parameter {place} of the kernel {name} is {found}, but it gets {wanted}"
            )


def _types(
    operands: Sequence[da.Array],
    dtypes: Sequence[DTypeLike] | None,
    out_dtype: DTypeLike | None,
    pointers: Sequence[np.dtype | None],
) -> tuple[list[np.dtype], np.dtype]:
    if dtypes is not None and (
        not isinstance(dtypes, list | tuple) or len(dtypes) != len(operands)
    ):
        raise InputError(f"dtypes must list a type for each of the {len(operands)} arrays")
    types = []
    for number, (array, declared) in enumerate(
        zip(operands, dtypes or [None] * len(operands), strict=True)
    ):
        types.append(_declared(f"array {number}", "dtypes", declared, pointers[number]))
        _require_type(number, array.dtype, types[-1])
    return types, _declared("the result", "out_dtype", out_dtype, pointers[-1])


def _declared(what: str, option: str, given: DTypeLike | None, own: np.dtype | None) -> np.dtype:
    if given is None:
        if own is None:
            raise InputError(f"the kernel does not tell the type of {what}; give {option}")
        return own
    try:
        dtype = np.dtype(given)
    except TypeError:
        raise InputError(f"{option} takes NumPy types such as 'float32', not {given!r}") from None
    if own is not None and dtype != own:
        raise InputError(f"{option} says {dtype} for {what}, but the kernel's pointer is to {own}")
    return dtype


def _require_type(number: int, found: np.dtype, wanted: np.dtype) -> None:
    if found != wanted:
        raise InputError(f"array {number} holds {found}, but the kernel takes {wanted}; use astype")


def _scalar(value: Any, dtype: np.dtype | None, number: int) -> np.generic:
    if dtype is None and isinstance(value, np.generic):
        return value
    if dtype is None:
        wanted = "a NumPy scalar, such as numpy.float32(2)"
        raise InputError(f"the kernel does not tell the type of args[{number}]; give {wanted}")
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        with np.errstate(all="ignore"), suppress(OverflowError, ValueError):
            scalar = dtype.type(value)
            if scalar.item() == value or (
                dtype.kind == "f" and np.isfinite(scalar) == math.isfinite(value)
            ):
                return scalar
    raise InputError(f"args[{number}] must be a number that {dtype} holds, not {value!r}")


def _on_blocks(
    kernel: Any,
    types: Sequence[np.dtype],
    dtype: np.dtype,
    scalars: Sequence[np.generic],
    threads: int,
    *blocks: Array,
) -> Array:
    from sigsim_kernels.cuda.users_kernel import mapped

    for number, (block, wanted) in enumerate(zip(blocks, types, strict=True)):
        _require_type(number, block.dtype, wanted)  # a Dask array's own dtype is only a claim
    return mapped(kernel, blocks, dtype, scalars, threads)
