"""The rows that a step skips, by the file that each is in."""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import printable
from sigsim.table.table import Table

SOURCE = "source"
SCHEMA = pa.schema([(name, pa.large_string()) for name in (SOURCE, "id", "place", "reason")])


class Rejects:
    """An append does not read again what it has added, so earlier runs' findings count too."""

    def __init__(self) -> None:
        self.earlier = SCHEMA.empty_table()
        self.read: set[str] = set()  # the sources whose earlier findings are out of date
        self.tables: list[Table] = []

    @property
    def count(self) -> int:
        """Of this run."""
        return sum(len(table.skips.rows) for table in self.tables if table.skips)

    def known(self) -> pa.Table:
        rows = [row for table in self.tables for row in _skipped(table)]
        stale = self.read.union(str(row[SOURCE]) for row in rows)
        kept = self.earlier.filter(pc.invert(_among(self.earlier, stale)))
        return pa.concat_tables([kept, pa.Table.from_pylist(rows, SCHEMA)])

    def listed(self, sources: Collection[str]) -> pa.Table:
        """`id`, `place` and `reason`, for these sources and those of this run."""
        known = self.known()
        opened = (each.lasting_name for table in self.tables for each in table.inputs)
        return known.filter(_among(known, {*sources, *opened})).drop_columns(SOURCE)


def _among(rows: pa.Table, sources: Collection[str]) -> pa.ChunkedArray:
    return pc.is_in(rows[SOURCE], pa.array(map(printable, sources), pa.large_string()))


def _skipped(table: Table) -> Iterator[dict[str, str | None]]:
    sources = [each.lasting_name for each in table.inputs for _ in each.lengths]
    for row in table.skips.found() if table.skips else ():
        texts = {SOURCE: sources[row.partition], "place": row.place, "reason": row.reason}
        yield {"id": row.id} | {name: printable(text) for name, text in texts.items()}
