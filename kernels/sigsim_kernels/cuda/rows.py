"""Small operations on a block's arrays. cpu/rows.py does the same, but for `survey`."""

import cupy
import numpy as np

from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Csr, ValueRange
from sigsim_kernels.cuda import programs
from sigsim_kernels.cuda.launch import address, launch_threads

SURVEYING_THREADS = 1 << 17


def survey(values: Array) -> tuple[ValueRange, int]:
    """The range of some values, and how many are not zero, with no temporary of their size."""
    dtype = {"?": np.uint8, "e": np.float32}.get(values.dtype.char, values.dtype)
    values = cupy.ascontiguousarray(values, dtype)
    program = programs.survey(values.dtype)
    threads = min(SURVEYING_THREADS, -(-values.size // program.threads) * program.threads)
    findings = cupy.empty((4, threads // 32))
    arrays = address(findings, np.float64), address(values, values.dtype)
    launch_threads(program, threads, *arrays, values.size)
    lowest, highest, fractions, entries = findings.get()
    span = ValueRange(float(lowest.min()), float(highest.max()), not fractions.any())
    return span, int(entries.sum())


def sums_in_order(values: Array, starts: Array) -> Array:
    """The sum of each run of float64, added from the left as the kernels do."""
    sums = cupy.empty(len(starts) - 1)
    arrays = address(sums, np.float64), address(values, np.float64), address(starts, np.int64)
    launch_threads(programs.SUMS_IN_ORDER, len(sums), *arrays, len(sums))
    return sums


def set_level_bits(words: Array, matrix: Csr) -> None:
    values, columns, starts, _ = matrix
    arrays = address(values, values.dtype), address(columns, columns.dtype)
    launch_threads(
        programs.level_bits(values.dtype, columns.dtype),
        32 * matrix.rows,
        address(words, np.uint32),
        *arrays,
        address(starts, np.int64),
        matrix.rows,
        32 * words.shape[1],
    )


def products(rows: Array, lines: Array) -> Array:
    """Of each float16 row with each line, as float32.

    `cupy.matmul` would give float16, in which cuBLAS may then also add up partial sums.
    """
    cublas, types, width = cupy.cuda.cublas, cupy.cuda.runtime, rows.shape[1]
    result, factors = cupy.empty((len(rows), len(lines)), np.float32), np.array([1, 0], np.float32)
    cublas.gemmEx(
        cupy.cuda.get_cublas_handle(),
        *(cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, len(lines), len(rows), width),
        factors.ctypes.data,
        *(address(lines, np.float16), types.CUDA_R_16F, width),
        *(address(rows, np.float16), types.CUDA_R_16F, width),
        factors[1:].ctypes.data,
        *(address(result, np.float32), types.CUDA_R_32F, len(lines)),
        *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return result
