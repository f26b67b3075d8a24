"""`build` and `info`"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from sigsim.errors import InputError, counted, listed
from sigsim.inputs.files import LIBRARY_SUFFIX, MANIFEST, File, located
from sigsim.library.fitting import as_library
from sigsim.library.manifest import Manifest, Part, read_manifest
from sigsim.library.target import check_target, is_written, library_at
from sigsim.library.writer import fit_into, write_library
from sigsim.steps import opening
from sigsim.steps.finding import Pending
from sigsim.steps.step import Step
from sigsim.table.facts import facts_of
from sigsim.table.table import Table
from sigsim.terminal import print_facts

NO_ROWS = Part(f"part-{0:08}-{0:012}.parquet", 0, 0, 0, ())


class Building(Step):
    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        if asked.append and asked.overwrite:
            raise InputError("choose append or overwrite, not both")
        self.folder = self.outputs["output"] = library_at(asked.output, self.storage)
        self._mode = {"append": asked.append, "overwrite": asked.overwrite}

    def allow_repeat(self) -> None:
        """A library that is just what this step would write is then no obstacle."""
        self._mode["append"] = not self._mode["overwrite"]

    @cached_property
    def files(self) -> list[File]:
        files = self.find(self.asked.inputs)
        # A folder of inputs may hold the library too, whose columns are not theirs.
        others = [file for file in files if not file.is_same(self.folder)]
        named = (located(url, self.storage) for url in self.asked.inputs)
        rewriting = self.asked.overwrite and any(map(self.folder.is_same, named))
        return files if rewriting or not others else others

    def rehearse(self) -> File:
        fit = fit_into(self._open(old := self._manifest_to_extend()), self.folder, old)
        stand_in = library_at(f"memory://{uuid4().hex}")._replace(name=self.folder.name)
        text = fit.manifest._replace(parts=(NO_ROWS,)).to_json()
        stand_in.system.pipe_file(stand_in.inside(MANIFEST).path, text)
        return stand_in

    def _check_output(self, file: File, inputs: Sequence[File], parents: bool) -> None:
        if file is not self.folder:
            return super()._check_output(file, inputs, parents)
        check_target(file, **self._mode, parents=parents)

    def _run(self, checkpoints: Path | None) -> None:
        table = self._open(self._manifest_to_extend())
        written = write_library(table, self.folder, **self._mode, approve=self._approve_rows)
        self.figures |= {
            "rows_read": written.rows_read,
            "rows_written": written.rows_added,
            "batches": list(written.batches),
        }

    def _approve_rows(self, read: Sequence[str], changing: bool) -> None:
        if self._mode["append"] and not self.asked.append and is_written(self.folder):
            held = {source.name for source in read_manifest(self.folder).batches[0].sources}
            if changing or not held <= {file.lasting_name for file in self.files}:
                check_target(self.folder, append=False, overwrite=False)
        self.rejects.read.update(read)
        rejected = self.outputs.get("rejected")
        # An append that is repeated reads nothing, and must not empty the list of the first.
        if read or len(self.rejected()) or not rejected or not rejected.exists():
            self._approve()

    def _manifest_to_extend(self) -> Manifest | None:
        if not self._mode["append"]:
            return None
        stand_ins = [each for file, each in self.find.pending if each and file.is_same(self.folder)]
        folder = stand_ins[-1] if stand_ins else self.folder
        return read_manifest(folder) if is_written(folder) else None

    def _open(self, old: Manifest | None) -> Table:
        options = replace(self.options, library=old and as_library(self.folder.name, old))
        table = self._opened("input", opening.open_library(self.files, options, self.asked))
        return table.without_columns(opening.comma_list(self.asked.drop_columns))


class Describing(Step):
    def _run(self, checkpoints: Path | None) -> None:
        table = self._opened("library", opening.open_library(self.files, self.options, self.asked))
        facts = facts_of(table, table.summary())
        if [file.suffix for file in self.files] == [LIBRARY_SUFFIX]:
            for number, time, sources in read_manifest(self.files[0]).batches:
                rows, names = sum(each.rows for each in sources), (each.name for each in sources)
                size = counted(rows, "row")
                facts.append((f"batch {number}", f"{time}, {size} from {listed(names, 3)}"))
        self._approve()
        print_facts(facts)
