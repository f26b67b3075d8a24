"""Lists of 64-bit feature ids, in any order and with repeats, as sparse rows."""

import numpy as np

from sigsim_kernels.arrays import Array, first_true, module_of, on_gpu, run_sums
from sigsim_kernels.blocks import Csr
from sigsim_kernels.errors import BadRowError


def hashed_rows(ids: Array, counts: Array, starts: Array, width: int) -> Csr:
    """Repeats add. A negative id is the same feature as that number plus 2**64."""
    xp = module_of(ids)
    matrix = Csr(counts, ids if ids.dtype.kind == "u" else ids.astype(np.uint64), starts, width)
    columns = matrix.columns
    if len(ids) and int(columns.max()) >= width:
        entry = int((columns >= np.uint64(width)).argmax())
        reason = f"the feature id {ids[entry].item()} is not below the width, {width}"
        raise BadRowError(matrix.row_of(entry), reason)
    opens_row = xp.zeros(len(ids) + 1, bool)
    opens_row[starts] = True
    if (opens_row[1:-1] | (columns[1:] > columns[:-1])).all():
        return matrix
    if counts.dtype.kind == "f" and on_gpu(counts):  # CuPy has no way to add runs in order
        host = matrix.moved(gpu=False)
        return hashed_rows(host.columns, host.values, host.starts, width).moved(gpu=True)
    return _merged(matrix, opens_row)


def _merged(matrix: Csr, opens_row: Array) -> Csr:
    counts, columns, starts, width = matrix
    xp = module_of(counts)
    order = xp.argsort(columns, kind="stable")
    order = order[xp.argsort(matrix.entry_rows()[order], kind="stable")]
    counts, columns, opens_run = counts[order], columns[order], opens_row.copy()
    opens_run[1:-1] |= columns[1:] != columns[:-1]
    runs = xp.flatnonzero(opens_run)
    if len(runs) > len(counts):
        return Csr(counts, columns, starts, width)
    if counts.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # refused later, as not finite
            sums = np.add.reduceat(counts.astype(np.float64), runs[:-1])
    else:
        sums = run_sums(counts, runs)
        _refuse_overflow(matrix._replace(values=counts), int(xp.diff(runs).max()))
    return Csr(sums, columns[runs[:-1]], xp.searchsorted(runs, starts), width)


def _refuse_overflow(matrix: Csr, repeats: int) -> None:
    if matrix.values.itemsize == 8:
        too_large = abs(matrix.values.astype(np.float64)) * repeats >= 2**63
        if (entry := first_true(too_large)) is not None:
            raise BadRowError(matrix.row_of(entry), "its counts are too large to add up")
