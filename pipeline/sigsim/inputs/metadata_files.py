"""A table of metadata alone, from a frame or from files."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError
from sigsim.inputs.files import File, find_files
from sigsim.inputs.formats import DELIMITED, FORMATS, PARQUET, common_columns
from sigsim.inputs.frames import is_frame, with_plain_columns
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID
from sigsim.inputs.readers.delimited import delimited_sheet
from sigsim.inputs.readers.parquet import parquet_table
from sigsim.inputs.readers.xlsx import xlsx_sheet
from sigsim.inputs.text import roles
from sigsim.inputs.text.sheet import Cells, Field, Sheet, name_at
from sigsim.redaction import public_name
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import task
from sigsim.table.attach import Metadata
from sigsim.table.metadata import ARROW_ERRORS, arrow_table, find_column, require_distinct, to_arrow

NAME = "the metadata"
SUFFIXES = [suffix for suffix, each in FORMATS.items() if each in (PARQUET, DELIMITED)] + [".xlsx"]


def read_metadata(
    given: Any, options: Options, storage_options: Mapping[str, Any] | None = None
) -> Metadata:
    """`options.id` names the key. Without it, the key is a column that is marked as ids, if any."""
    if not isinstance(given, str | os.PathLike):
        given = given.compute() if is_dask_collection(given) else given
        return _keyed(NAME, _from_frame(given), options)._replace(row_labels=_text_index(given))
    files = find_files(given, SUFFIXES, storage_options)
    options = replace(options, header=True)
    parts = [_from_file(file, options) for file in files]
    if known := common_columns([part.table.schema for part in parts]):
        parts = [_from_file(file, replace(options, known_columns=known)) for file in files]
    name = public_name(os.fspath(given))
    try:
        table = pa.concat_tables([part.table for part in parts], promote_options="permissive")
    except ARROW_ERRORS as error:
        raise InputError(f"the files of {name} do not match: {error}") from None
    return Metadata(name, table, parts[0].key)


def _from_frame(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        require_distinct(frame.column_names, NAME)
        return arrow_table(frame, frame.column_names)
    if not is_frame(frame):
        raise InputError(f"with_metadata takes a frame or a path, not {type(frame).__name__}")
    frame = with_plain_columns(frame, NAME)
    return arrow_table(frame, frame.columns)


def _text_index(frame: Any) -> pa.Array | None:
    index: Any = frame.index if isinstance(frame, pd.DataFrame) else None
    unnamed_text = getattr(index, "inferred_type", None) == "string" and index.name is None
    return to_arrow(index, "the index") if unnamed_text else None


def _keyed(name: str, table: pa.Table, options: Options) -> Metadata:
    if options.id is not None:
        return Metadata(name, table, find_column(options.id, table.column_names, name))
    return Metadata(name, table, DEFAULT_ID if DEFAULT_ID in table.column_names else None)


def _from_file(file: File, options: Options) -> Metadata:
    if file.suffix not in SUFFIXES:
        raise InputError(f"{file.name} is no table of metadata; those end in {', '.join(SUFFIXES)}")
    if FORMATS[file.suffix] is PARQUET:
        return _keyed(file.name, parquet_table(file), options)
    sheet: Sheet = (xlsx_sheet if file.suffix == ".xlsx" else delimited_sheet)(file, options)
    labels, key = sheet.labels, roles.id_column(sheet, options)
    require_distinct(labels.values(), file.name)
    fields = sheet.fields(labels, [key], options, ".")
    load = partial(_load, fields, options.decimal)
    parts = compute([task("read", partial(load, slab.load)) for slab in sheet.slabs], gpu=False)
    return Metadata(file.name, pa.concat_tables(parts), name_at(key, fields))


def _load(fields: Sequence[Field], decimal: str | None, load: Callable[[], Cells]) -> pa.Table:
    cells = load()
    if cells.faults:
        raise cells.origin.error(cells.faults[0], None)
    return cells.metadata(fields, decimal)
