"""Every correlation of rows with queries, at every lag, to within a known error.

Estimates come from a matrix product or from FFTs, on either device. They only pick the pairs and
lags that are then summed exactly, so no score depends on which of the two made them.
"""

from importlib import import_module
from typing import NamedTuple

import numpy as np

from sigsim_kernels.arrays import Array, backend, module_of, on_gpu, sliding
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.queries import BATCH_CELLS

LAG_TIE = 1e-12  # lags whose scores differ by less are tied: they differ by rounding alone
ALIGNED_CELLS = 8  # for the tensor cores
FFT_ERROR = 2e-4  # some ten times the bound for float32 at any length


class _Device(NamedTuple):
    cell: type  # of a product's factors
    few_sums: int  # a row; up to here, making them all is faster than estimating them
    most_multiplied_lags: int  # beyond this, FFTs are faster
    most_matrix_cells: int
    scratch_bytes: int


_DEVICES = {
    False: _Device(np.float32, 2, 160, 1 << 24, 1 << 24),
    True: _Device(np.float16, 5, 6000, 1 << 28, 1 << 30),
}


class Estimator:
    """Estimates for rows of unit length, as float32 [row, `row_stride`].

    A query's lags are in ascending order from its number times `query_stride`.
    """

    cell: np.dtype
    row_cells: int  # with zeros beyond the width
    row_stride: int
    query_stride: int
    error: float
    rows_at_once: int

    def __call__(self, rows: Array) -> Array:
        raise NotImplementedError


class _Products(Estimator):
    """The matrix has a line for each query at each lag."""

    def __init__(self, queries: Array, max_lag: int, device: _Device) -> None:
        xp, (count, width) = module_of(queries), queries.shape
        self.cell, self.query_stride = np.dtype(device.cell), 2 * max_lag + 1
        lines = count * self.query_stride
        self.row_cells, self.row_stride = _aligned(width), _aligned(lines)
        padded = xp.zeros((count, self.row_cells + 2 * max_lag), self.cell)
        padded[:, max_lag : max_lag + width] = queries
        self._matrix = xp.zeros((self.row_stride, self.row_cells), self.cell)
        shifted = sliding(padded, self.row_cells)[:, ::-1]
        self._matrix[:lines].reshape(shifted.shape)[...] = shifted
        # Each factor is rounded once, and a tensor core's addition errs by less than 2^-22.
        self.error = 1.1 * float(np.finfo(self.cell).eps) + (width + 8) * 2.0**-22
        row_bytes = self.row_cells * self.cell.itemsize + 4 * self.row_stride
        self.rows_at_once = max(1, device.scratch_bytes // row_bytes)

    def __call__(self, rows: Array) -> Array:
        return backend(rows, "rows").products(rows, self._matrix)


class _Spectra(Estimator):
    def __init__(self, queries: Array, max_lag: int, device: _Device) -> None:
        xp, (count, width) = module_of(queries), queries.shape
        self._fft = import_module("scipy.fft" if xp is np else "cupyx.scipy.fft")
        self.cell, self.error = np.dtype(np.float32), FFT_ERROR
        self.row_cells = self.query_stride = length = _fft_length(width + max_lag)
        self.row_stride = count * length
        padded = xp.zeros((count, length), np.float32)
        padded[:, :width] = queries
        # Rolled, so that the lowest lag comes first.
        self._spectra = self._fft.rfft(xp.roll(padded, -max_lag, axis=1)).conj() / length
        self.rows_at_once = max(1, device.scratch_bytes // (8 * length * (1 + count)))

    def __call__(self, rows: Array) -> Array:
        spectra = self._fft.rfft(rows)[:, None] * self._spectra
        estimates = self._fft.irfft(spectra, self.row_cells, norm="forward", overwrite_x=True)
        return estimates.reshape(len(rows), self.row_stride)


def estimator(
    queries: Array, totals: Array, scoring: Scoring, *, searching: bool
) -> Estimator | None:
    """For centred queries with their sums of squares; None where it would not pay."""
    xp, device, (count, width) = module_of(queries), _DEVICES[on_gpu(queries)], queries.shape
    if count * (scoring.lags - (not searching)) <= device.few_sums:
        return None
    units = queries / xp.sqrt(xp.where(totals > 0, totals, 1))[:, None]
    kind = _Products if _multiplied(width, scoring.max_lag, device) else _Spectra
    return kind(units, scoring.max_lag, device)


def most_queries(width: int, max_lag: int, gpu: bool) -> int:
    device, most = _DEVICES[gpu], BATCH_CELLS // (width + 2 * max_lag)
    if _multiplied(width, max_lag, device):
        most = min(most, device.most_matrix_cells // (width * (2 * max_lag + 1)))
    return max(1, most)


def _multiplied(width: int, max_lag: int, device: _Device) -> bool:
    lags = 2 * max_lag + 1
    fits = width * lags <= device.most_matrix_cells
    return not max_lag or (lags <= device.most_multiplied_lags and fits)


def _aligned(cells: int) -> int:
    return -(-cells // ALIGNED_CELLS) * ALIGNED_CELLS


def _fft_length(least: int) -> int:
    """A power of two, times 1, 3, 5 or 9."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (2, 6, 10, 18))
