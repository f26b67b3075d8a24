"""One command with its options: what it reads and writes, how to try it out, and how to run it."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from fsspec.utils import glob_translate

from sigsim.errors import InputError, printable, require_choice, require_count
from sigsim.inputs import metadata_files
from sigsim.inputs.files import HIDDEN, File, find_files, located
from sigsim.inputs.formats import FORMATS
from sigsim.runtime.devices import DEVICES
from sigsim.steps import opening
from sigsim.steps.output import TABLES, write_rows
from sigsim.steps.publishing import check_output, output_at
from sigsim.table.table import Table

log = logging.getLogger("sigsim")

REJECTED = pa.schema([(name, pa.large_string()) for name in ("id", "place", "reason")])

# What earlier steps have yet to write, each with a library that stands in for it, or None.
Pending = Sequence[tuple[File, File | None]]


class Step:
    """Making one checks its options, and touches no file."""

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        self.asked, self.storage = asked, opening.storage_options(asked.storage_options)
        self.figures: dict[str, Any] = {}  # for the report
        self.known_rejected = REJECTED.empty_table()  # from an earlier run, which read the rows
        self.before_publishing: Callable[[], None] = lambda: None
        self._pending, self._tables = pending, dict[str, Table]()
        self._patterns: list[File] = []
        self.awaited: list[File] = []  # among the pending, those that it reads
        self.can_open = True  # unless one of those has nothing to stand in for it
        self.options = opening.given_options(asked)
        require_choice("device", asked.device, DEVICES)
        require_count("max_skipped", asked.max_skipped, least=0)
        if not self.options.skipping and (asked.max_skipped, asked.rejected) != (None, None):
            raise InputError("--max-skipped and --rejected go with --on-error skip")
        if asked.metadata is None and (asked.metadata_on, asked.metadata_sheet) != (None, None):
            raise InputError("--metadata-on and --metadata-sheet go with --metadata FILE")
        check_filter(asked.where)
        self.outputs: dict[str, File] = {}  # by option
        self._add_output("rejected", TABLES)

    @cached_property
    def files(self) -> list[File]:
        """The library's."""
        return self._find(self.asked.library)

    @cached_property
    def inputs(self) -> list[File]:
        """All that it reads, but for what is pending. Finding them fills in `awaited`."""
        asked, weights = self.asked, []
        metadata = self._find(asked.metadata, metadata_files.SUFFIXES) if asked.metadata else []
        for path in filter(None, map(vars(asked).get, ("weights", "query_weights"))):
            if not (file := located(str(path), None)).exists():
                raise InputError(f"the weights in {path} cannot be read: there is no such file")
            weights.append(file.probed())
        return [*self.files, *self._other_inputs(), *metadata, *weights]

    def would_read(self, file: File) -> bool:
        """If it existed."""
        named = any(map(file.is_same, self.inputs))
        return named or any(_covers(pattern, file) for pattern in self._patterns)

    def check_files(self, *, parents: bool) -> None:
        """parents: the folders above the outputs will be made."""
        inputs = [*self.inputs, *self.awaited]
        for (first, ours), (second, theirs) in combinations(self.outputs.items(), 2):
            if ours.is_same(theirs):
                raise InputError(f"--{first} and --{second} are the same file, {ours.name}")
        for file in self.outputs.values():
            self._check_output(file, inputs, parents)

    def rehearse(self) -> File | None:
        """Open the inputs and check what they allow, without a pass over the signatures.

        A step that writes a library returns one that has its columns, and no rows.
        """
        raise NotImplementedError

    def run(self, checkpoints: Path | None = None) -> None:
        """`checkpoints` is a folder for this very work, which outlasts a kill."""
        try:
            self._run(checkpoints)
        finally:
            self.figures["rows_skipped"] = len(self.rejected())
        for table in self._tables.values():
            if table.skips and (count := len(table.skips.rows)):
                log.info(f"skipped {count:,} row{'s' * (count != 1)} of {table.name}")

    def rejected(self) -> pa.Table:
        """The rows skipped so far."""
        found = [row[2:] for t in self._tables.values() if t.skips for row in t.skips.found()]
        if not found:
            return self.known_rejected
        ids, *texts = zip(*found, strict=True)
        return pa.table([ids, *(list(map(printable, each)) for each in texts)], schema=REJECTED)

    def _run(self, checkpoints: Path | None) -> None:
        raise NotImplementedError

    def _other_inputs(self) -> Sequence[File]:
        return []

    def _add_output(self, option: str, suffixes: Sequence[str]) -> None:
        if (url := getattr(self.asked, option)) is not None:
            self.outputs[option] = output_at(url, suffixes, self.storage)

    def _check_output(self, file: File, inputs: Sequence[File], parents: bool) -> None:
        check_output(file, inputs, parents=parents)

    def _find(self, given: str | Sequence[str], suffixes: Any = FORMATS) -> list[File]:
        files = []
        for url in [given] if isinstance(given, str) else given:
            self._patterns.append(wanted := located(url, self.storage))
            coming = [each for each in self._pending if _covers(wanted, each[0])]
            self.awaited += [file for file, _ in coming]
            if not coming:
                files += find_files(url, suffixes, self.storage)
            elif (stand_in := coming[-1][1]) and wanted.is_same(coming[-1][0]):
                files.append(stand_in)
            else:
                self.can_open = False
        return files

    def _opened(self, role: str, table: Table) -> Table:
        self._tables[role] = table
        self.figures.setdefault("device", table.device.name)
        inputs = [{"role": role, "name": each.name, "rows": each.rows} for each in table.inputs]
        self.figures["inputs"] = [*self.figures.get("inputs", ()), *inputs]
        self.figures["rows_read"] = sum(each["rows"] for each in self.figures["inputs"])
        return table

    def _write(self, batches: Iterator[pa.Table], count: str = "rows_written") -> None:
        """The main result. It is not published if too many rows were skipped."""

        def approved() -> Iterator[pa.Table]:
            rows = 0
            for batch in batches:
                self._require_few_skipped()
                rows += batch.num_rows
                yield batch
            self.figures[count] = rows
            self._approve()

        write_rows(approved(), self.outputs.get("output"), verbatim=self.asked.verbatim)

    def _approve(self) -> None:
        """Once all rows are read, and before anything is published."""
        self._require_few_skipped()
        self._write_rejected()
        self.before_publishing()

    def _require_few_skipped(self) -> None:
        most = self.asked.max_skipped
        count = sum(len(table.skips.rows) for table in self._tables.values() if table.skips)
        if most is not None and count > most:
            self._write_rejected()
            raise InputError(f"{count:,} rows are bad, and --max-skipped allows {most:,}")

    def _write_rejected(self) -> None:
        if file := self.outputs.get("rejected"):
            write_rows(iter([self.rejected()]), file)


def check_filter(expression: str | None) -> None:
    if expression is not None:
        from sigsim.table.where import Predicate  # Lark is slow to import

        Predicate(expression)


def _covers(pattern: File, file: File) -> bool:
    """Whether `find_files` would find it under that path, glob or folder."""
    if pattern.is_same(file):
        return True
    if pattern.protocols != file.protocols or file.suffix not in FORMATS:
        return False
    try:
        glob, path = glob_translate(pattern.path.rstrip("/")), file.path
    except ValueError:  # which `find_files` explains
        return False
    while not re.match(glob, path):
        path, slash, name = path.rpartition("/")
        if not slash or name.startswith(HIDDEN):
            return False
    return True
