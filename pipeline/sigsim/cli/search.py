"""`sigsim search` and `sigsim neighbors`"""

from types import SimpleNamespace
from typing import Annotated, Any

from typer import Option

from sigsim.cli import options as shared
from sigsim.cli.options import comma_list, with_options
from sigsim.cli.running import cluster

Queries = Annotated[
    str | None, Option(help="The queries, in any format that LIBRARY may have; or one SMILES.")
]


@with_options(shared.SEARCHING, shared.OPENING, shared.OF_THE_QUERIES)
def search(library: shared.Library, queries: Queries = None, **options: Any) -> None:
    """Find the rows of LIBRARY that are most similar to each query."""
    _run(SimpleNamespace(library=library, queries=queries, **options), itself=False)


@with_options(shared.SEARCHING, shared.OPENING)
def neighbors(library: shared.Library, **options: Any) -> None:
    """Find, for each row of LIBRARY, the other rows that are most similar to it."""
    _run(SimpleNamespace(library=library, **options), itself=True)


def _run(asked: SimpleNamespace, *, itself: bool) -> None:
    from sigsim.cli import opening
    from sigsim.cli.output import check_output, write_rows
    from sigsim.cli.records import as_record
    from sigsim.search.plan import ITSELF, plan_search

    scoring = opening.scoring_options(asked)
    selection = scoring.selection(asked.k, asked.threshold)
    files = opening.files_named(asked.library, asked)
    found = [] if itself else opening.find_queries(asked)
    read = [*files, *([] if isinstance(found, str) else found)]
    check_output(asked.output, opening.input_paths(asked, read))

    options = (
        (opening.given_options(asked),) if itself else opening.split_options(asked, files, found)
    )
    with cluster(asked.scheduler, asked.workers, asked.device):
        sliding = as_record(asked, files, options[0], None if itself else (found, options[-1]))
        table = opening.open_library(files, sliding, asked)
        table = table.normalize() if asked.normalize else table
        queries = [] if itself else [opening.open_queries(found, options[-1], table)]
        columns = comma_list(asked.columns), comma_list(asked.query_columns)
        given, apart = queries[0] if queries else ITSELF, asked.min_separation
        plan = plan_search(table, given, selection, scoring, *columns, min_separation=apart)
        write_rows(plan.tables(), asked.output, verbatim=asked.verbatim)
        opening.tell_skipped(table, *queries)
