"""The finished pieces of one search, on disk, so that a run that is killed can go on from them.

The caller gives other work another folder. A file that is missing or damaged only costs time.
"""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from sigsim import __version__
from sigsim.search.hits import Found
from sigsim.table.table import Table
from sigsim_kernels.hits import Hits

log = logging.getLogger("sigsim")

CHECKSUM_BYTES = 8
SWEEP, SKIPPED = "sweep", "skipped"


class Sweep(NamedTuple):
    """What some batches of queries have found in the library's first partitions."""

    partitions: int
    found: Sequence[Found]


class Checkpoints:
    def __init__(self, folder: Path, name: str, tables: Sequence[Table]) -> None:
        """`name` tells apart the searches of a folder. `tables` are the library and the queries."""
        # Rows are numbered by partition, and another release may cut the same files otherwise.
        cuts = [name, __version__, [[each.lengths for each in table.inputs] for table in tables]]
        self._folder = folder / xxhash.xxh3_64_hexdigest(json.dumps(cuts, default=int).encode())
        self._folder.mkdir(parents=True, exist_ok=True)
        self._logs = [table.skips for table in tables if table.skips]
        self.reused = 0
        # The partitions that were searched will not be read again, so their bad rows are kept too.
        if saved := self._load(SKIPPED):
            for skips, rows in zip(self._logs, saved[0], strict=True):
                skips.restore(rows)
            self._skips_kept = sum(map(len, saved[0]))
        else:
            shutil.rmtree(self._folder)
            self._folder.mkdir()
            self._skips_kept = -1

    def finished(self) -> Iterator[tuple[range, pa.Table]]:
        """The first batches of queries, with their hits."""
        start = 0
        while saved := self._load(f"hits-{start}"):
            stop, (table,) = saved
            self.reused += 1
            yield range(start, stop), table
            start = stop
        if start:
            log.info(f"the hits of the first {start:,} queries are from an earlier run")

    def keep(self, queries: range, hits: pa.Table) -> None:
        self._save(f"hits-{queries.start}", queries.stop, [hits])

    def batches_begun(self, start: int) -> list[range] | None:
        """Those of the last sweep, if they are the next."""
        saved = self._load(SWEEP)
        batches = [range(*each) for each in saved[0]["batches"]] if saved else []
        return batches if batches and batches[0].start == start else None

    def sweep(self, batches: Sequence[range]) -> Sweep:
        saved = self._load(SWEEP)
        if not saved or saved[0]["batches"] != _bounds(batches):
            return Sweep(0, [])
        done, tables = saved[0]["partitions"], saved[1]
        self.reused += 1
        log.info(f"the hits in the first {done:,} partitions are from an earlier run")
        return Sweep(done, [_found(*pair) for pair in zip(tables[::2], tables[1::2], strict=True)])

    def keep_sweep(self, batches: Sequence[range], sweep: Sweep) -> None:
        tables = []
        for hits, targets in sweep.found:
            columns = {name: each for name, each in hits._asdict().items() if each is not None}
            tables += [pa.table(columns), pa.table(targets)]
        self._save(SWEEP, {"batches": _bounds(batches), "partitions": sweep.partitions}, tables)

    def _save(self, name: str, facts: Any, tables: Sequence[pa.Table]) -> None:
        if (count := sum(len(skips.rows) for skips in self._logs)) != self._skips_kept:
            self._write(SKIPPED, [skips.found() for skips in self._logs], [])
            self._skips_kept = count
        self._write(name, facts, tables)

    def _write(self, name: str, facts: Any, tables: Sequence[pa.Table]) -> None:
        """A checksum, a line of JSON, and an Arrow stream for each table."""
        sink = pa.BufferOutputStream()
        sink.write(json.dumps(facts, default=int).encode() + b"\n")
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        for table in tables:
            with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
                writer.write_table(table)
        body, draft = sink.getvalue(), self._folder / "draft"
        with draft.open("wb") as stream:
            stream.writelines([xxhash.xxh3_64_digest(body), body])
        draft.replace(self._folder / name)

    def _load(self, name: str) -> tuple[Any, list[pa.Table]] | None:
        try:
            with (self._folder / name).open("rb") as stream:
                checksum, line, rest = stream.read(CHECKSUM_BYTES), stream.readline(), stream.read()
        except FileNotFoundError:
            return None
        digest = xxhash.xxh3_64(line)
        digest.update(rest)
        if digest.digest() != checksum:  # as after a power cut
            return None
        source, tables = pa.BufferReader(rest), []
        while source.tell() < len(rest):
            tables.append(pa.ipc.open_stream(source).read_all())
        return json.loads(line), tables


def _bounds(batches: Sequence[range]) -> list[list[int]]:
    return [[batch.start, batch.stop] for batch in batches]


def _found(hits: pa.Table, targets: pa.Table) -> Found:
    columns = {name: targets[name].combine_chunks() for name in targets.column_names}
    return Found(Hits(*(column.to_numpy() for column in hits.columns)), columns)
