"""NumPy's .npy and SciPy's sparse .npz. Neither is ever unpickled."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError
from sigsim.inputs.arrays import array_contents
from sigsim.inputs.files import File
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.inputs.signals import check_record, window_contents
from sigsim.runtime.devices import Device
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace, Form


class _Stored(NamedTuple):
    rows: int
    cells: int
    by_column: bool
    dtype: np.dtype
    header: bytes  # all that comes before the values


def read_npy(file: File, options: Options) -> Contents:
    with file.open() as handle:
        stored = _read_header(handle, file.name)
    packed, record = options.kind == "packed", options.step is not None
    if record:
        check_record((stored.rows, stored.cells), stored.dtype, options, file.name)
    else:
        width = options.width_of(stored.cells, stored.dtype, file.name, packed=packed)
    row_bytes = stored.cells * stored.dtype.itemsize
    held = file.size() - len(stored.header)
    if held < stored.rows * row_bytes:
        row = 0 if stored.by_column else held // row_bytes
        raise InputError(
            f"{file.name}, row {row}: the file is cut off; it declares {stored.rows} rows"
        )
    if record:
        read = partial(_samples, file, stored)
        return window_contents(stored.rows * stored.cells, stored.dtype, read, options, file.name)
    pieces = [
        Piece(partial(_load, file, stored, start, stop), Origin(file.name, start), stop - start)
        for start, stop in row_ranges(stored.rows, options.rows_a_partition(row_bytes))
    ]
    dtype = np.dtype(np.uint8) if packed else stored.dtype.newbyteorder("=")
    form = Form.of_matrix(dtype, packed=packed)
    space = FeatureSpace(width)
    return Contents(file.name, space, dtype, form, pa.schema([]), None, pieces, packed)


def vector_length(file: File) -> int | None:
    """If the .npy file holds a single row or column."""
    with file.open() as handle:
        stored = _read_header(handle, file.name)
    return stored.rows * stored.cells if 1 in (stored.rows, stored.cells) else None


def read_npz(file: File, options: Options) -> Contents:
    from scipy.sparse import load_npz

    with file.open() as handle:
        try:
            matrix = load_npz(handle)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{file.name}: the file is cut off or damaged ({error})") from None
        except (ValueError, KeyError, TypeError, NotImplementedError):
            raise InputError(f"{file.name} is not a matrix from scipy.sparse.save_npz") from None
    return array_contents(matrix, options, file.name)


def _read_header(handle: IO[bytes], name: str) -> _Stored:
    formats = np.lib.format
    try:
        first_version = formats.read_magic(handle) == (1, 0)
        read = formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0
        shape, by_column, dtype = read(handle)
    except (ValueError, SyntaxError, TokenError) as error:
        raise InputError(f"{name} is cut off, or is not a .npy file ({error})") from None
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise InputError(f"{name} must hold a matrix or a vector, not the shape {shape}")
    rows, cells = (1, *shape)[-2:]
    length = handle.tell()
    handle.seek(0)
    return _Stored(rows, cells, by_column, dtype, handle.read(length))


@contextmanager
def _values(file: File, stored: _Stored) -> Iterator[Callable[[int, int], np.ndarray]]:
    """A function that reads a run of values, given the first and their number."""
    with file.open() as handle:
        # Not parsed again: before Python 3.11.8, two threads that parse at once can fail.
        if handle.read(len(stored.header)) != stored.header:
            raise file.changed()

        def values(first: int, count: int) -> np.ndarray:
            handle.seek(len(stored.header) + first * stored.dtype.itemsize)
            octets = handle.read(size := count * stored.dtype.itemsize)
            if len(octets) != size:
                raise file.changed()
            return np.frombuffer(octets, stored.dtype)

        yield values


def _samples(file: File, stored: _Stored, start: int, stop: int) -> Callable[[], np.ndarray]:
    return partial(_read_samples, file, stored, start, stop)


def _read_samples(file: File, stored: _Stored, start: int, stop: int) -> np.ndarray:
    with _values(file, stored) as values:
        return values(start, stop - start)


def _load(
    file: File, stored: _Stored, start: int, stop: int, needs: Needs, device: Device
) -> Loaded:
    rows = stop - start
    if not needs.signatures:
        return Loaded(rows, None, pa.table({}))
    with _values(file, stored) as values:
        if stored.by_column:
            columns = [values(cell * stored.rows + start, rows) for cell in range(stored.cells)]
            matrix = np.column_stack(columns)
        else:
            matrix = values(start * stored.cells, rows * stored.cells).reshape(rows, stored.cells)
    return Loaded(rows, matrix.astype(stored.dtype.newbyteorder("="), copy=False), pa.table({}))
