"""Find the signature among a frame's columns."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError, UnknownWidthError, listed, require_columns
from sigsim.inputs.layout import HashedLayout, Layout, is_bytes, is_list, is_number
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID
from sigsim.table.metadata import plain_type, require_distinct

SAMPLE_ROWS = 16
TEXT_HINT = " (Dask turns lists and bytes into text unless dataframe.convert-string is False)"


def find_layout(
    schema: pa.Schema,
    sample: Callable[[str], pa.ChunkedArray],
    options: Options,
    source: str,
    *,
    from_cudf: bool = False,
) -> Layout:
    """`sample` gives a column's first rows."""
    require_distinct(schema.names, source)
    signature = options.signature or _only_candidate(schema, options, source)
    if options.kind == "hashed" and len(signature) > 1:
        raise InputError(f"{source}: hashed features are one column of lists, not {len(signature)}")
    signature = (*signature, options.counts) if options.counts else signature
    require_distinct(signature, "the signature")
    require_columns([*signature, *([options.id] if options.id else [])], schema.names, source)
    if options.id in signature:
        raise InputError(f"column {options.id!r} cannot be both the id and part of the signature")
    if DEFAULT_ID in signature and options.id is None:
        raise InputError(f"the signature of {source} includes a column 'id'; name the id column")
    id_column = options.id or (DEFAULT_ID if DEFAULT_ID in schema.names else None)

    kinds = [schema.field(name).type for name in signature]
    taken = set(signature)
    rest = pa.schema([(f.name, plain_type(f.type)) for f in schema if f.name not in taken])
    if options.kind == "hashed":
        dtype, width = _hashed_dtype(schema, signature, sample, source), options.hashed_width
        return HashedLayout(signature, tuple(kinds), True, 1, dtype, False, width, id_column, rest)
    nested = len(kinds) == 1 and (is_bytes(kinds[0]) or is_list(kinds[0]))
    if nested:
        packed, dtype = _nested_kind(kinds[0], signature[0], options, source, from_cudf)
        cells = _nested_cells(sample(signature[0]), packed, dtype, options, source)
    else:
        packed, cells = options.kind == "packed", len(signature)
        dtypes = {_number(kind, name, source) for kind, name in zip(kinds, signature, strict=True)}
        if packed and len(dtypes) > 1:
            raise InputError(f"{source}: columns of packed bits must share one integer type")
        dtype = np.result_type(*dtypes)
    width = options.width_of(cells, dtype, source, packed=packed)
    return Layout(signature, tuple(kinds), nested, cells, dtype, packed, width, id_column, rest)


def _only_candidate(schema: pa.Schema, options: Options, source: str) -> tuple[str]:
    nested = [f.name for f in schema if is_bytes(f.type) or is_list(f.type)]
    candidates = [name for name in nested if name not in (options.id or DEFAULT_ID, options.counts)]
    if len(candidates) != 1:
        choices = listed(candidates or schema.names)
        raise InputError(f"name the signature column, or columns, of {source}: it has {choices}")
    return (candidates[0],)


def _number(kind: pa.DataType, name: str, source: str) -> np.dtype:
    if pa.types.is_null(kind):
        raise InputError(f"{source}, row 0: the signature column {name!r} has no values")
    if not is_number(kind):
        found = "text" if plain_type(kind) == pa.large_string() else kind
        wanted = "numbers, lists of numbers or bytes"
        hint = TEXT_HINT if found == "text" else ""
        raise InputError(f"{source}: column {name!r} holds {found}, not {wanted}{hint}")
    return np.dtype(kind.to_pandas_dtype())


def _hashed_dtype(
    schema: pa.Schema,
    signature: tuple[str, ...],
    sample: Callable[[str], pa.ChunkedArray],
    source: str,
) -> np.dtype:
    """Of the counts once repeats are added."""
    wanted = (pa.types.is_integer, "whole feature ids"), (is_number, "counts")
    for name, (fits, meaning) in zip(signature, wanted, strict=False):
        kind = schema.field(name).type
        listing = is_list(kind) and (fits(kind.value_type) or kind.value_type == pa.null())
        if not listing and (kind != pa.null() or len(sample(name))):
            hint = TEXT_HINT if plain_type(kind) == pa.large_string() else ""
            raise InputError(
                f"{source}: column {name!r} holds {kind}, not lists of {meaning}{hint}"
            )
    fractional = is_list(kind) and pa.types.is_floating(kind.value_type)
    return np.dtype(np.float64 if fractional else np.int64)


def _nested_kind(
    kind: pa.DataType, name: str, options: Options, source: str, from_cudf: bool
) -> tuple[bool, np.dtype]:
    if is_bytes(kind):
        return options.kind != "dense", np.dtype(np.uint8)
    dtype = _number(kind.value_type, name, source)
    # cuDF has no type for bytes, and reads them as lists of uint8.
    if options.kind is None and (dtype == np.uint64 or (from_cudf and dtype == np.uint8)):
        raise InputError(
            f"{source}: column {name!r} holds lists of {dtype}, which could be packed bits, a "
            "value a feature or feature ids; set kind to 'packed', 'dense' or 'hashed'"
        )
    return options.kind == "packed", dtype


def _nested_cells(
    sample: pa.ChunkedArray, packed: bool, dtype: np.dtype, options: Options, source: str
) -> int:
    if len(sample):
        measure = pc.binary_length if is_bytes(sample.type) else pc.list_value_length
        if (cells := measure(sample)[0].as_py()) is None:
            raise InputError(f"{source}, row 0: the signature is null")
        return cells
    if pa.types.is_fixed_size_binary(sample.type):
        return sample.type.byte_width
    if pa.types.is_fixed_size_list(sample.type):
        return sample.type.list_size
    if options.width is None:
        raise UnknownWidthError(f"{source} has no rows, so its width must be given")
    return -(-options.width // (8 * dtype.itemsize)) if packed else options.width
