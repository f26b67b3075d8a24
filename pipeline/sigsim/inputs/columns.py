"""Find the signature among a frame's columns."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError, NoRowsError, listed, require_columns
from sigsim.inputs.layout import HashedLayout, Layout, is_bytes, is_list, is_number
from sigsim.inputs.molecules import MoleculeLayout, fingerprint_for, smiles_column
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
    if smiles := _smiles(schema, options, source):
        return _molecule_layout(schema, smiles, options, source)
    signature = with_ranges(options.signature, schema.names)
    signature = signature or _only_candidate(schema, options, source)
    if options.kind == "hashed" and len(signature) > 1:
        raise InputError(f"{source}: hashed features are one column of lists, not {len(signature)}")
    signature = (*signature, options.counts) if options.counts else signature
    require_distinct(signature, "the signature")
    require_columns([*signature, *([options.id] if options.id else [])], schema.names, source)
    if options.id in signature:
        raise InputError(f"column {options.id!r} cannot be both the id and part of the signature")
    if DEFAULT_ID in signature and options.id is None:
        raise InputError(f"the signature of {source} includes a column 'id'; name the id column")
    id_column = _id_column(set(schema.names).difference(signature), options)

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


def with_ranges(wanted: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """FIRST:LAST stands for those columns and all between them."""
    places, found = {name: place for place, name in enumerate(names)}, list[str]()
    for name in wanted:
        first, _, last = name.partition(":")
        if name not in places and first in places and last in places:
            start, end = sorted([places[first], places[last]])
            found += names[start : end + 1]
        else:
            found.append(name)
    return tuple(found)


def default_ids(options: Options) -> list[str]:
    """The columns that serve as the id unasked, the likeliest first."""
    library = options.library
    return [library.schema.names[0], DEFAULT_ID] if library and library.has_ids else [DEFAULT_ID]


def _id_column(names: Collection[str], options: Options) -> str | None:
    return options.id or next((name for name in default_ids(options) if name in names), None)


def _smiles(schema: pa.Schema, options: Options, source: str) -> str | None:
    if options.smiles or options.signature or options.kind or _candidates(schema, options):
        return options.smiles
    return smiles_column(schema.names, source)


def _molecule_layout(schema: pa.Schema, smiles: str, options: Options, source: str) -> Layout:
    require_columns([smiles, *([options.id] if options.id else [])], schema.names, source)
    plain = pa.schema([(field.name, plain_type(field.type)) for field in schema])
    if (kind := plain.field(smiles).type) not in (pa.large_string(), pa.null()):
        raise InputError(f"{source}: column {smiles!r} holds {kind}, not SMILES")
    made, id_column = fingerprint_for(options, source), _id_column(schema.names, options)
    stored = (smiles,), (kind,), True, 1, np.dtype(np.uint8), False
    return MoleculeLayout(*stored, made.width, id_column, plain, made)


def _candidates(schema: pa.Schema, options: Options) -> list[str]:
    nested = [f.name for f in schema if is_bytes(f.type) or is_list(f.type)]
    return [name for name in nested if name not in (options.id or DEFAULT_ID, options.counts)]


def _only_candidate(schema: pa.Schema, options: Options, source: str) -> tuple[str]:
    candidates = _candidates(schema, options)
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
        lengths = measure(sample).to_pylist()
        if options.skipping:  # then the first row may be one of the bad
            lengths = [n for n, _ in Counter(filter(None, lengths)).most_common(1)] or lengths
        if (cells := lengths[0]) is None:
            raise InputError(f"{source}, row 0: the signature is null")
        return cells
    if pa.types.is_fixed_size_binary(sample.type):
        return sample.type.byte_width
    if pa.types.is_fixed_size_list(sample.type):
        return sample.type.list_size
    if options.width is None:
        raise NoRowsError(f"{source} has no rows, so its width must be given")
    return -(-options.width // (8 * dtype.itemsize)) if packed else options.width
