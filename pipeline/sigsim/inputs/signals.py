"""The windows of a long record. A partition holds one run of samples, which its windows share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.inputs.arrays import as_matrix, is_on_host, is_sparse
from sigsim.inputs.options import MOST_PARTITION_ROWS, Options, row_ranges
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.runtime.tasks import blocks_of, task
from sigsim.table.metadata import is_cudf
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.arrays import Array, module_of, running_starts, to_device, to_host
from sigsim_kernels.blocks import window_count
from sigsim_kernels.encode import encode_windows
from sigsim_kernels.errors import BadRowError

NAME = "the record"
PARTITION_CELLS = 1 << 26  # in case its windows are copied out, as `to_dask_array` must
MOST_REPEATS = 8  # of a sample, in partitions of very wide windows

Samples = Array | Delayed | Callable[[], np.ndarray]


def signal_contents(record: Any, options: Options) -> Contents:
    record = record.to_pandas() if is_cudf(record) else record
    if isinstance(record, pd.Series):  # its index does not name features
        nullable = record.dtype.kind in "biuf" and record.hasnans
        record = record.to_numpy(np.float64, na_value=np.nan) if nullable else record.to_numpy()
    matrix, _ = as_matrix(record, NAME)
    if is_sparse(matrix._meta if is_dask_collection(matrix) else matrix):
        raise InputError(f"{NAME} must be a dense vector, not a sparse matrix")
    check_record(matrix.shape, matrix.dtype, options, NAME)
    vector = matrix[0] if matrix.shape[0] == 1 else matrix[:, 0]
    contents = window_contents(len(vector), vector.dtype, _cutter(vector), options, NAME)
    return contents._replace(on_host=is_on_host(vector))


def check_record(shape: tuple[int, int], dtype: np.dtype, options: Options, name: str) -> None:
    if 1 not in shape:
        raise InputError(f"{name} must be one vector of samples, not the shape {shape}")
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"{name}: samples must be real numbers, not {dtype}")
    if options.kind not in (None, "dense"):
        raise InputError(f"a record's samples are dense, not {options.kind}; leave out kind")
    if options.width is None or options.step is None:
        raise InputError(f"the windows of {name} need a width and a step")
    if (length := shape[0] * shape[1]) < options.width:
        raise InputError(f"{name} has {length:,} samples, fewer than a window's {options.width:,}")


def window_contents(
    length: int, dtype: np.dtype, cut: Callable[[int, int], Samples], options: Options, name: str
) -> Contents:
    """`cut(start, stop)` gives the samples of a record that has passed `check_record`."""
    width, step = int(options.width or 0), min(int(options.step or 0), length)
    most = min(MOST_PARTITION_ROWS, max(PARTITION_CELLS // width, width // MOST_REPEATS))
    rows = options.partition_rows or min(most, options.rows_a_partition(step * dtype.itemsize))
    pieces = []
    for start, stop in row_ranges(window_count(length, width, step), rows):
        firsts = range(start * step, stop * step, step)
        samples = cut(firsts[0], firsts[-1] + width)
        load, origin = partial(_load, firsts, width, options.skipping), Origin(name, start)
        if isinstance(samples, Delayed):
            pieces.append(Piece(load, origin, len(firsts), (samples,)))
        else:
            pieces.append(Piece(partial(load, samples=samples), origin, len(firsts)))
    schema, native = pa.schema([(DEFAULT_ID, pa.int64())]), dtype.newbyteorder("=")
    space = FeatureSpace(width)
    return Contents(name, space, native, Form.DENSE, schema, DEFAULT_ID, pieces, step=step)


def _cutter(vector: Any) -> Callable[[int, int], Samples]:
    if not is_dask_collection(vector):
        return lambda start, stop: vector[start:stop]
    blocks, starts = blocks_of(vector), running_starts(np.array(vector.chunks[0]))

    def cut(start: int, stop: int) -> Delayed:
        first, last = starts.searchsorted([start, stop - 1], side="right") - 1
        ranges = [slice(max(0, start - at), stop - at) for at in starts[first : last + 1].tolist()]
        return task("record", partial(_joined, ranges), blocks[first : last + 1])

    return cut


def _joined(ranges: list[slice], blocks: list[Array]) -> Array:
    pieces = [block[own] for block, own in zip(blocks, ranges, strict=True)]
    masked = any(map(np.ma.isMaskedArray, pieces))
    return (np.ma if masked else module_of(pieces[0])).concatenate(pieces)


def _load(
    firsts: range, width: int, skipping: bool, needs: Needs, device: Device, samples: Any
) -> Loaded:
    ids = pa.table({DEFAULT_ID: np.arange(firsts.start, firsts.stop, firsts.step)})
    if not needs.signatures:
        return Loaded(len(firsts), None, ids)
    samples, masked = samples() if callable(samples) else samples, None
    if isinstance(samples, np.ndarray):
        masked = np.ma.getmaskarray(samples) if np.ma.is_masked(samples) else None
        samples = np.asarray(samples, samples.dtype.newbyteorder("="))
    samples = to_device(samples, gpu=device.gpu)
    xp = module_of(samples)
    bad = ~xp.isfinite(samples) if masked is None else ~xp.isfinite(samples) | xp.asarray(masked)
    if not bad.any():
        return Loaded(len(firsts), encode_windows(samples, width, firsts.step), ids)
    windows = encode_windows(xp.where(bad, samples.dtype.type(0), samples), width, firsts.step)
    rows, places = (found[: None if skipping else 1].tolist() for found in windows.holding(bad))
    faults = [
        BadRowError(row, f"sample {firsts.start + place} is {_state(value)}")
        for row, place, value in zip(rows, places, to_host(samples)[places], strict=True)
    ]
    return Loaded(len(firsts), windows, ids, faults=faults)


def _state(value: float) -> str:
    return "masked" if np.isfinite(value) else f"{value}, which is not finite"
