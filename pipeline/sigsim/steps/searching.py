"""`search` and `neighbors`"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from sigsim.errors import InputError, require_count
from sigsim.inputs.files import File
from sigsim.search.checkpoints import Checkpoints
from sigsim.search.plan import ITSELF, Search, plan_search
from sigsim.steps import opening
from sigsim.steps.output import TABLES
from sigsim.steps.records import as_record
from sigsim.steps.step import Pending, Step, check_filter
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
        self._plan([table.outline() for table in self._open()])

    def _run(self, checkpoints: Path | None) -> None:
        plan = self._plan(tables := self._open())
        self.figures["queries"] = plan.queries.count
        if checkpoints is None:
            self._write(plan.tables(), "hits")
        else:
            pieces = Checkpoints(checkpoints, tables)
            self._write(plan.resumable_tables(pieces), "hits")
            self.figures["pieces_reused"] = pieces.reused

    def _open(self) -> list[Table]:
        """The library, and the queries if they are not its own rows."""
        options = as_record(self.asked, self.files, self.options, None)
        return [self._opened("library", opening.open_library(self.files, options, self.asked))]

    def _plan(self, tables: Sequence[Table]) -> Search:
        asked = self.asked
        return plan_search(
            tables[0],
            tables[1] if tables[1:] else ITSELF,
            self._selection,
            opening.scoring_options(asked),
            opening.comma_list(asked.columns),
            opening.comma_list(asked.query_columns),
            min_separation=asked.min_separation,
        )


class Searching(Neighbors):
    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        if asked.queries is None and asked.query_smiles is None:
            raise InputError("give the queries: --queries FILE, or --queries SMILES")
        check_filter(asked.query_where)

    @cached_property
    def _queries(self) -> opening.Queries:
        return opening.find_queries(self.asked, self._find)

    def _other_inputs(self) -> Sequence[File]:
        return [] if isinstance(self._queries, str) else self._queries

    def _open(self) -> list[Table]:
        asked, files, found = self.asked, self.files, self._queries
        ours, theirs = opening.split_options(asked, files, found)
        ours = as_record(asked, files, ours, (found, theirs))
        library = self._opened("library", opening.open_library(files, ours, asked))
        queries = opening.open_queries(found, theirs, library)
        queries = queries if asked.query_where is None else queries.where(asked.query_where)
        return [library, self._opened("queries", queries)]
