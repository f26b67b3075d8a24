"""Sums over packed rows, by population count."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from sigsim_kernels.cpu.compiling import kernel


def _popcount(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


popcount: Any = intrinsic(_popcount)


@kernel
def plane_sums(rows: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """[row, entry]: the sum over a row's set bits of the numbers that `planes[entry]` spells.

    `planes` is [plane, word, entry], so that the innermost loop is a vector operation.
    """
    sums = np.empty((len(rows), planes.shape[2]))
    running = np.empty(planes.shape[2], np.int64)
    for row in range(len(rows)):
        running[:] = 0
        for plane in range(planes.shape[0]):
            for word in range(planes.shape[1]):
                bits = rows[row, word]
                for entry in range(planes.shape[2]):
                    running[entry] += popcount(bits & planes[plane, word, entry]) << plane
        for entry in range(planes.shape[2]):
            sums[row, entry] = running[entry]
    return sums


@kernel
def few_plane_sums(rows: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """The same for `planes` as [entry, plane, word], where entries are too few for a vector."""
    sums = np.empty((len(rows), planes.shape[0]))
    for row in range(len(rows)):
        for entry in range(planes.shape[0]):
            running = 0
            for plane in range(planes.shape[1]):
                count = 0
                for word in range(planes.shape[2]):
                    count += popcount(rows[row, word] & planes[entry, plane, word])
                running += count << plane
            sums[row, entry] = running
    return sums
