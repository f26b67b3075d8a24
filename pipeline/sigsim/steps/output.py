"""Write rows as they come, to a file or to standard output."""

import csv
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sigsim.inputs.files import File
from sigsim.steps.publishing import replacing
from sigsim.table.metadata import to_pandas
from sigsim.terminal import print_table

log = logging.getLogger("sigsim")

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLES = (*SEPARATORS, ".parquet")
TERMINAL_ROWS = 1000
# A spreadsheet runs such text. After + or -, a plain word or number can do no harm.
FORMULA = r"^([=@\t\r]|[+-].*[^\w. -])"


def write_rows(batches: Iterator[pa.Table], file: File | None, *, verbatim: bool = False) -> None:
    first = next(batches)
    batches = chain([first], batches)
    if file is None and sys.stdout.isatty():
        _show(batches, first.column_names)
    elif file is None:
        _write_text(batches, sys.stdout.buffer, ",", verbatim)
    elif file.suffix in SEPARATORS:
        with replacing(file) as stream:
            _write_text(batches, stream, SEPARATORS[file.suffix], verbatim)
    else:
        with replacing(file) as stream, pq.ParquetWriter(stream, first.schema) as writer:
            for batch in batches:
                writer.write_table(batch)


def _show(batches: Iterable[pa.Table], names: Sequence[str]) -> None:
    rows: list[dict[str, Any]] = []
    count = 0
    for batch in batches:
        rows += batch[: TERMINAL_ROWS - len(rows)].to_pylist()
        count += batch.num_rows
    print_table(names, (row.values() for row in rows))
    if count > len(rows):
        log.info(f"these are the first {len(rows):,} of {count:,} rows; for all, use -o or a pipe")


def _write_text(
    batches: Iterable[pa.Table], stream: IO[bytes], separator: str, verbatim: bool
) -> None:
    marked = 0
    for number, batch in enumerate(batches):
        names, columns = batch.column_names, [_as_cells(column) for column in batch.columns]
        if not verbatim:
            names = [f"'{name}" if re.match(FORMULA, name, re.DOTALL) else name for name in names]
            columns, counts = map(list, zip(*map(_marked, columns), strict=True))
            marked += sum(counts)
        # Minimal quoting would leave a lone CR bare, and so end the row there.
        text = (column for column in columns if column.type == pa.large_string())
        has_cr = any(pc.any(pc.match_substring(column, "\r")).as_py() for column in text)
        to_pandas(pa.table(columns, names=names)).to_csv(
            stream,
            sep=separator,
            index=False,
            header=not number,
            lineterminator="\n",
            quoting=csv.QUOTE_NONNUMERIC if has_cr else csv.QUOTE_MINIMAL,
        )
    stream.flush()
    if marked:
        log.info(f"put ' before {marked:,} cells that a spreadsheet would run; see --verbatim")


def _as_cells(column: pa.ChunkedArray) -> Any:
    """Bytes as hex, and lists in full: pandas would shorten a long one."""
    if pa.types.is_timestamp(column.type) and not column.type.tz:
        return column.cast(pa.large_string())  # pandas would pick a format for each batch
    if not pa.types.is_nested(column.type) and "binary" not in str(column.type):
        return column
    values = column.to_pylist()
    cells = [v if v is None else v.hex() if isinstance(v, bytes) else str(v) for v in values]
    return pa.array(cells, pa.large_string())


def _marked(column: Any) -> tuple[Any, int]:
    if column.type != pa.large_string():
        return column, 0
    pattern = f"(?s){FORMULA}"
    count = pc.sum(pc.match_substring_regex(column, pattern)).as_py() or 0
    return pc.replace_substring_regex(column, pattern, r"'\1", max_replacements=1), count
