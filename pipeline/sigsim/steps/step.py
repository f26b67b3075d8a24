"""One command with its options: what it reads and writes, how to try it out, and how to run it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from sigsim.errors import InputError, counted, require_choice, require_count
from sigsim.inputs import metadata_files
from sigsim.inputs.files import File
from sigsim.runtime.devices import DEVICES
from sigsim.steps import opening
from sigsim.steps.finding import Finder, Pending, weights_file
from sigsim.steps.output import TABLES, write_rows
from sigsim.steps.publishing import check_output, output_at
from sigsim.steps.rejects import Rejects
from sigsim.table.table import Table
from sigsim.table.where_syntax import parse

log = logging.getLogger("sigsim")


class Step:
    """Making one checks its options, and touches no file."""

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        self.asked, self.storage = asked, opening.storage_options(asked.storage_options)
        self.figures: dict[str, Any] = {}  # for the report
        self.find, self.rejects = Finder(self.storage, pending), Rejects()
        self.before_publishing: Callable[[], None] = lambda: None
        self.options = opening.given_options(asked)
        require_choice("device", asked.device, DEVICES)
        require_count("max_skipped", asked.max_skipped, least=0)
        if not self.options.skipping and (asked.max_skipped, asked.rejected) != (None, None):
            raise InputError("--max-skipped and --rejected go with --on-error skip")
        opening.metadata_options(asked)
        check_filter(asked.where)
        self.outputs: dict[str, File] = {}  # by option
        self._add_output("rejected", TABLES)

    @cached_property
    def files(self) -> list[File]:
        """The library's."""
        return self.find(self.asked.library)

    @cached_property
    def inputs(self) -> list[File]:
        """All that it reads, but for what is pending. Ask for this before asking `find`."""
        asked = self.asked
        metadata = self.find(asked.metadata, metadata_files.SUFFIXES) if asked.metadata else []
        weights = filter(None, map(vars(asked).get, ("weights", "query_weights")))
        return [*self.files, *self._other_inputs(), *metadata, *map(weights_file, weights)]

    @property
    def can_rehearse(self) -> bool:
        """A stand-in has no keys for metadata to be joined on."""
        return self.find.complete and not (self.find.awaited and self.asked.metadata)

    def would_read(self, file: File) -> bool:
        """If it existed."""
        return any(map(file.is_same, self.inputs)) or self.find.would_find(file)

    def check_files(self, *, parents: bool) -> None:
        """parents: the folders above the outputs will be made."""
        inputs = [*self.inputs, *self.find.awaited]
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
        for table in self.rejects.tables:
            if table.skips and (count := len(table.skips.rows)):
                log.info(f"skipped {counted(count, 'row')} of {table.name}")

    def rejected(self) -> pa.Table:
        """The rows of its inputs that are known to be skipped."""
        return self.rejects.listed([file.lasting_name for file in self.inputs])

    def _run(self, checkpoints: Path | None) -> None:
        raise NotImplementedError

    def _other_inputs(self) -> Sequence[File]:
        return []

    def _add_output(self, option: str, suffixes: Sequence[str]) -> None:
        if (url := getattr(self.asked, option)) is not None:
            self.outputs[option] = output_at(url, suffixes, self.storage)

    def _check_output(self, file: File, inputs: Sequence[File], parents: bool) -> None:
        check_output(file, inputs, parents=parents)

    def _opened(self, role: str, table: Table) -> Table:
        self.rejects.tables.append(table)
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
            self.rejects.earlier = self.rejects.earlier[:0]  # every input has been read
            self._approve()

        write_rows(approved(), self.outputs.get("output"), verbatim=self.asked.verbatim)

    def _approve(self) -> None:
        """Once all rows are read, and before anything is published."""
        self._require_few_skipped()
        self._write_rejected()
        self.before_publishing()

    def _require_few_skipped(self) -> None:
        most, count = self.asked.max_skipped, self.rejects.count
        if most is not None and count > most:
            self._write_rejected()
            raise InputError(f"{count:,} rows are bad, and --max-skipped allows {most:,}")

    def _write_rejected(self) -> None:
        if file := self.outputs.get("rejected"):
            write_rows(iter([self.rejected()]), file)


def check_filter(expression: str | None) -> None:
    if expression is not None:
        parse(expression)
