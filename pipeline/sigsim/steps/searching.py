"""`search` and `neighbors`"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa

from sigsim.errors import InputError, require_count
from sigsim.inputs.files import LIBRARY_SUFFIX, File
from sigsim.library.manifest import BATCH, read_manifest
from sigsim.search.checkpoints import Checkpoints
from sigsim.search.options import ScoringOptions
from sigsim.search.plan import ITSELF, Search, plan_search
from sigsim.steps import opening
from sigsim.steps.finding import Pending
from sigsim.steps.output import TABLES
from sigsim.steps.records import as_record
from sigsim.steps.step import Step, check_filter
from sigsim.table.table import Table


class Neighbors(Step):
    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        scoring = opening.scoring_options(asked, weighted=False)
        scoring.unweighted()
        self._selection = scoring.selection(asked.k, asked.threshold)
        require_count("min_separation", asked.min_separation)
        self._add_output("output", TABLES)

    def rehearse(self) -> None:
        scoring = opening.scoring_options(self.asked)
        for tables in self._searches(self._open()).values():
            self._plan([table.outline() for table in tables], scoring)

    def _run(self, checkpoints: Path | None) -> None:
        self._write(self._hits(checkpoints), "hits")

    def _hits(self, checkpoints: Path | None) -> Iterator[pa.Table]:
        scoring, counts = opening.scoring_options(self.asked), Counter[str]()
        for name, tables in self._searches(self._open()).items():
            plan = self._plan(tables, scoring)
            counts["queries"] += plan.queries.count
            self.figures |= counts
            if checkpoints is None:
                yield from plan.tables()
            else:
                yield from plan.resumable_tables(pieces := Checkpoints(checkpoints, name, tables))
                counts["pieces_reused"] += pieces.reused
        self.figures |= counts

    def _searches(self, tables: list[Table]) -> dict[str, list[Table]]:
        return {"all": tables}

    def _open(self) -> list[Table]:
        """The library, and the queries if they are not its own rows."""
        options = as_record(self.asked, self.files, self.options, None)
        return [self._opened("library", opening.open_library(self.files, options, self.asked))]

    def _plan(self, tables: Sequence[Table], scoring: ScoringOptions) -> Search:
        asked = self.asked
        return plan_search(
            tables[0],
            tables[1] if tables[1:] else ITSELF,
            self._selection,
            scoring,
            opening.comma_list(asked.columns),
            opening.comma_list(asked.query_columns),
            min_separation=asked.min_separation,
        )


class Searching(Neighbors):
    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        self._batches = _batch_numbers(asked.batches)
        if bool(self._batches) != (asked.queries is None and asked.query_smiles is None):
            either = "--queries FILE, or --queries SMILES, or the library's own --batches"
            raise InputError(f"give the queries in one way: {either}")
        check_filter(asked.query_where)

    @cached_property
    def _queries(self) -> opening.Queries:
        return self.files if self._batches else opening.find_queries(self.asked, self.find)

    def _other_inputs(self) -> Sequence[File]:
        return [] if self._batches or isinstance(self._queries, str) else self._queries

    def _searches(self, tables: list[Table]) -> dict[str, list[Table]]:
        if not self._batches:
            return super()._searches(tables)
        library, queries = tables
        if [file.suffix for file in self.files] != [LIBRARY_SUFFIX]:
            raise InputError(f"--batches needs one {LIBRARY_SUFFIX} library, not {library.name}")
        count = len(read_manifest(self.files[0]).batches)
        if self._batches[-1] > count and not self.find.awaited:
            raise InputError(
                f"{library.name} has no batch {self._batches[-1]}; its last is {count}"
            )
        return {
            str(number): [
                library.where(f"{BATCH} < {number}"),
                queries.where(f"{BATCH} = {number}"),
            ]
            for number in self._batches
        }

    def _open(self) -> list[Table]:
        asked, files, found = self.asked, self.files, self._queries
        ours, theirs = opening.split_options(asked, files, found)
        ours = as_record(asked, files, ours, (found, theirs))
        library = self._opened("library", opening.open_library(files, ours, asked))
        queries = opening.open_queries(found, theirs, library)
        queries = queries if asked.query_where is None else queries.where(asked.query_where)
        return [library, self._opened("queries", queries)]


def _batch_numbers(given: str | Sequence[str] | None) -> list[int]:
    words = opening.comma_list(given)
    if not all(word.isdecimal() and len(word) < 10 for word in words):
        raise InputError(f"--batches takes the numbers of batches, as 7 or 7,9, not {given!r}")
    return sorted(set(map(int, words)))
