"""Signatures in a NumPy, CuPy, SciPy, cupyx or Dask array."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError
from sigsim.inputs.bad_rows import sliced
from sigsim.inputs.frames import is_frame, with_plain_columns
from sigsim.inputs.hashed import hashed_matrix, is_keyed, listed_rows
from sigsim.inputs.layout import refuse_rounding
from sigsim.inputs.options import Options, row_ranges
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.runtime.tasks import blocks_of
from sigsim.table.metadata import is_cudf, is_unlabelled, to_arrow
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.arrays import array_module, on_gpu
from sigsim_kernels.blocks import Csr
from sigsim_kernels.errors import BadRowError

CSR_INDEX_BYTES = 8
IDS_HINT = "if these are feature ids, give them as sets, or as dicts of counts"


def array_contents(
    matrix: Any,
    options: Options,
    name: str,
    *,
    ids: Any = None,
    metadata: Any = None,
    faults: Sequence[BadRowError] = (),
) -> Contents:
    if ids is None and is_frame(matrix) and matrix.index.name is not None:
        ids = matrix.index
    hashed = options.kind == "hashed" or (options.kind is None and is_keyed(matrix))
    if options.skipping and not is_array(matrix):
        matrix, faults = _without_odd_rows(matrix, hashed, options)
    if hashed and not is_array(matrix):
        matrix, features = listed_rows(matrix, name), None
    else:
        matrix, features = as_matrix(matrix, name)
    packed, lazy = options.kind == "packed", is_dask_collection(matrix)
    sparse = is_sparse(matrix._meta if lazy else matrix)
    if packed and sparse:
        raise InputError(f"{name} is sparse, so it cannot hold packed bits")
    matrix = _as_csr(matrix, name) if is_sparse(matrix) else matrix
    given = (matrix.values if isinstance(matrix, Csr) else matrix).dtype
    rows, cells = (matrix.rows, matrix.width) if isinstance(matrix, Csr) else map(int, matrix.shape)
    dtype: np.dtype
    if hashed:
        width, dtype = options.hashed_width, np.dtype(np.float64 if given.kind == "f" else np.int64)
    else:
        width = options.width_of(cells, given, name, packed=packed)
        dtype = np.dtype(np.uint8) if packed else given.newbyteorder("=")
    table = _ids_and_metadata(ids, metadata, rows)
    load = partial(_load, width if hashed else None)
    if lazy:
        pieces = _dask_pieces(load, matrix, table, options, name)
    else:
        pieces = _memory_pieces(load, matrix, table, options, name, faults)
    space = FeatureSpace(width, None if packed else features)
    id_column = DEFAULT_ID if DEFAULT_ID in table.column_names else None
    form = Form.SPARSE if hashed or sparse else Form.of_matrix(given, packed=packed)
    contents = Contents(name, space, dtype, form, table.schema, id_column, pieces, packed)
    return contents._replace(on_host=is_on_host(matrix))


def _without_odd_rows(given: Any, hashed: bool, options: Options) -> tuple[Any, list[BadRowError]]:
    """Python rows that no matrix could hold, as faults, with a stand-in for each."""
    if not isinstance(given, list | tuple | np.ndarray | pd.Series):
        return given, []
    rows = list(given)
    lengths = [len(row) if isinstance(row, Sized) else None for row in rows]
    if not (usual := Counter(n for n in lengths if n is not None).most_common(1)):
        return given, []
    stated = options.width if options.kind != "packed" and options.width in lengths else None
    width, faults = stated or usual[0][0], []
    stand_in = rows[lengths.index(width)]
    for row, length in enumerate(lengths):
        if length is None or (length != width and not hashed):
            wrong = f"the signature's width is {length} values, not {width}"
            faults.append(BadRowError(row, "the signature is null" if length is None else wrong))
            rows[row] = stand_in
    return rows if faults else given, faults


def _dask_pieces(
    load: Callable[..., Loaded], matrix: Any, table: pa.Table, options: Options, name: str
) -> list[Piece]:
    matrix = matrix.rechunk({0: options.partition_rows or matrix.chunks[0], 1: -1})
    ranges = pairwise(accumulate(map(int, matrix.chunks[0]), initial=0))
    return [
        Piece(partial(load, table[start:stop]), Origin(name, start), stop - start, (block,))
        for (start, stop), block in zip(ranges, blocks_of(matrix), strict=True)
    ]


def _memory_pieces(
    load: Callable[..., Loaded],
    matrix: Any,
    table: pa.Table,
    options: Options,
    name: str,
    faults: Sequence[BadRowError],
) -> list[Piece]:
    if isinstance(matrix, Csr):
        rows, entry_bytes = matrix.rows, matrix.values.itemsize + CSR_INDEX_BYTES
        row_bytes = len(matrix.values) * entry_bytes / max(1, rows)
    else:
        rows, row_bytes = len(matrix), matrix.shape[1] * matrix.dtype.itemsize
    pieces = []
    for start, stop in row_ranges(rows, options.rows_a_partition(row_bytes)):
        own = [BadRowError(f.row - start, f.reason) for f in faults if start <= f.row < stop]
        part = partial(load, table[start:stop], matrix=sliced(matrix, start, stop), faults=own)
        pieces.append(Piece(part, Origin(name, start), stop - start))
    return pieces


def is_array(values: Any) -> bool:
    """Whether it is a dense, sparse or Dask array, rather than a collection of Python objects."""
    if isinstance(values, np.ndarray):
        return values.dtype != object
    return (
        is_sparse(values) or is_dask_collection(values) or (on_gpu(values) and not is_cudf(values))
    )


def is_on_host(matrix: Any) -> bool:
    cells = matrix._meta if is_dask_collection(matrix) else matrix
    cells = cells.values if isinstance(cells, Csr) else cells.data if is_sparse(cells) else cells
    return not on_gpu(cells)


def as_matrix(values: Any, name: str) -> tuple[Any, tuple[str, ...] | None]:
    """An array of two dimensions, and the features' names if the values came with labels."""
    features = None
    if is_cudf(values):
        values = values.to_pandas()
    values = _from_rows(values, name)
    if isinstance(values, pd.DataFrame | pd.Series):
        values, features = _labelled(values, name)
    elif is_dask_collection(values):
        if not hasattr(values, "chunks"):
            raise InputError(f"{name} is a Dask frame or series; use from_frame")
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
    elif is_sparse(values):
        pass
    elif on_gpu(values):
        values = array_module(gpu=True).asarray(values)
    elif not np.ma.isMaskedArray(values):
        values = _from_sequence(values, name)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must have 1 or 2 dimensions, not {values.ndim}")
    return values.reshape((1, values.shape[0])) if values.ndim == 1 else values, features


def _from_rows(values: Any, name: str) -> Any:
    """A list of rows as a matrix that keeps their names and masks, which NumPy would drop."""
    if isinstance(values, pd.Series) and len(values) and np.ndim(values.iloc[0]):
        values = list(values)
    if not isinstance(values, list | tuple):
        return values
    types = set(map(type, values))
    if types == {pd.Series} and all(row.index.inferred_type == "string" for row in values):
        for number, row in enumerate(values):
            if not row.index.is_unique:
                raise InputError(f"{name}, row {number}: it names a feature more than once")
        return pd.DataFrame(list(values))
    matrix = _from_sequence(values, name)
    if np.ma.MaskedArray in types:
        return np.ma.masked_array(matrix, [np.ma.getmaskarray(row) for row in values])
    return matrix


def _labelled(values: Any, name: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    frame = values.to_frame().T if isinstance(values, pd.Series) else values
    frame = frame.infer_objects()
    for column, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(f"{name}: column {column!r} is not numeric; use from_frame")
    matrix = frame.to_numpy()
    if matrix.dtype == object:  # nullable columns, or booleans among numbers
        matrix = frame.to_numpy(np.float64, na_value=np.nan)
    features = None
    if not is_unlabelled(frame.columns):
        features = tuple(with_plain_columns(frame.reset_index(drop=True), name).columns)
    dtypes = [
        np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        for dtype in frame.dtypes
    ]
    try:
        refuse_rounding(
            [*dtypes, matrix.dtype], lambda n: frame.iloc[:, n].to_numpy(dtypes[n], na_value=0)
        )
    except BadRowError as fault:
        raise Origin(name).error(fault, features) from None
    return matrix, features


def _from_sequence(values: Any, name: str) -> np.ndarray:
    if isinstance(values, str | bytes) or hasattr(values, "__fspath__"):
        raise InputError(
            f"{name} must be an array, not {type(values).__name__}; for a file use read"
        )
    try:
        return np.asarray(values)
    except ValueError as error:
        widths = [len(row) if hasattr(row, "__len__") else 1 for row in values]
        for row, width in enumerate(widths):
            if width != widths[0]:
                message = f"the signature's width is {width} values, not {widths[0]}"
                raise InputError(f"{name}, row {row}: {message}; {IDS_HINT}") from None
        raise InputError(f"{name} is not a matrix of numbers: {error}") from None


def is_sparse(values: object) -> bool:
    return hasattr(values, "tocsr")


def _as_csr(matrix: Any, name: str) -> Csr:
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)  # a wild index would crash a kernel
        except ValueError as error:
            raise InputError(f"{name} is not a valid sparse matrix: {error}") from None
    if not getattr(matrix, "has_canonical_format", True):
        # Repeated entries add up, and would wrap around in a narrow type.
        narrow = matrix.dtype.kind in "iu" and matrix.dtype.itemsize < 8
        matrix = matrix.copy()
        matrix.data = matrix.data.astype(np.int64) if narrow else matrix.data
        matrix.sum_duplicates()
    matrix = matrix.tocsr()
    if on_gpu(matrix.data) and matrix.nnz:
        outside = (matrix.indices < 0) | (matrix.indices >= matrix.shape[1])
        if outside.any():
            raise InputError(f"{name} is not a valid sparse matrix: a column index is out of range")
    return Csr(matrix.data, matrix.indices, matrix.indptr, int(matrix.shape[1]))


def _ids_and_metadata(ids: Any, metadata: Any, rows: int) -> pa.Table:
    ids, metadata = (v.compute() if is_dask_collection(v) else v for v in (ids, metadata))
    if is_frame(metadata):
        metadata = with_plain_columns(metadata, "metadata")
        metadata = {name: metadata[name] for name in metadata.columns}
    elif isinstance(metadata, pa.Table):
        metadata = dict(zip(metadata.column_names, metadata.columns, strict=True))
    elif not isinstance(metadata, Mapping | None):
        raise InputError(f"metadata must be a frame or a dict, not {type(metadata).__name__}")
    columns = {str(name): values for name, values in (metadata or {}).items()}
    if ids is not None:
        if DEFAULT_ID in columns:
            raise InputError("ids are given twice: as ids, and as the metadata's column 'id'")
        columns[DEFAULT_ID] = [ids] if isinstance(ids, str) else ids
    arrays = {name: to_arrow(values, name) for name, values in columns.items()}
    for name, values in arrays.items():
        if len(values) != rows:
            raise InputError(f"column {name!r} has {len(values)} values for {rows} signatures")
    return pa.table(arrays)


def _load(
    hashed_width: int | None,
    table: pa.Table,
    needs: Needs,
    device: Device,
    matrix: Any,
    faults: Sequence[BadRowError] = (),
) -> Loaded:
    if is_sparse(matrix):
        matrix = _as_csr(matrix, "a block of the array")
    elif isinstance(matrix, np.ndarray):
        if np.ma.is_masked(matrix):
            mask = np.ma.getmaskarray(matrix)
            masked = np.flatnonzero(mask.any(axis=1)).tolist()
            faults = [BadRowError(n, "the value is masked", int(mask[n].argmax())) for n in masked]
        matrix = np.asarray(matrix, matrix.dtype.newbyteorder("="))
    rows = matrix.rows if isinstance(matrix, Csr) else len(matrix)
    decode = None if hashed_width is None else partial(hashed_matrix, width=hashed_width)
    return Loaded(rows, matrix, table.select(needs.columns), decode, faults)
