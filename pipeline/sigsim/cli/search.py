"""`sigsim search` and `sigsim neighbors`"""

import inspect
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

from typer import Option

from sigsim.cli import options as shared
from sigsim.cli.options import INPUT, comma_list
from sigsim.cli.running import cluster


def search(
    library: shared.Library,
    queries: Annotated[str, Option(help="The queries, in any format that LIBRARY may have.")],
    k: shared.K = None,
    threshold: shared.Threshold = None,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
    metric: shared.Metric = "ruzicka",
    alpha: shared.Alpha = None,
    beta: shared.Beta = None,
    normalize: shared.Normalize = False,
    weights: shared.Weights = None,
    query_weights: shared.QueryWeights = None,
    columns: shared.Columns = None,
    query_columns: shared.QueryColumns = None,
    where: shared.Where = None,
    id_column: shared.Id = None,
    signature: shared.Signature = None,
    counts: shared.Counts = None,
    kind: shared.Kind = None,
    width: shared.Width = None,
    partition_rows: shared.PartitionRows = None,
    query_id: Annotated[
        str | None, Option(help="Replaces --id for the queries.", rich_help_panel=INPUT)
    ] = None,
    query_signature: Annotated[
        str | None, Option(help="Replaces --signature for the queries.", rich_help_panel=INPUT)
    ] = None,
    query_counts: Annotated[
        str | None, Option(help="Replaces --counts for the queries.", rich_help_panel=INPUT)
    ] = None,
    query_kind: Annotated[
        str | None, Option(help="Replaces --kind for the queries.", rich_help_panel=INPUT)
    ] = None,
    device: shared.Device = "auto",
    scheduler: shared.Scheduler = None,
    workers: shared.Workers = None,
) -> None:
    """Find the rows of LIBRARY that are most similar to each query."""
    _run(SimpleNamespace(**locals()))


def neighbors(**options: object) -> None:
    """Find, for each row of LIBRARY, the other rows that are most similar to it."""
    _run(SimpleNamespace(**options, **dict.fromkeys(OF_THE_QUERY_FILE)))


# Typer reads the options off the signature, so the two commands cannot drift apart.
OF_THE_QUERY_FILE = ("queries", "query_id", "query_signature", "query_counts", "query_kind")
_PARAMETERS = [
    p for p in inspect.signature(search).parameters.values() if p.name not in OF_THE_QUERY_FILE
]
neighbors.__signature__ = inspect.Signature(_PARAMETERS)  # type: ignore[attr-defined]
neighbors.__annotations__ = {p.name: p.annotation for p in _PARAMETERS}


def _run(asked: SimpleNamespace) -> None:
    from sigsim.cli.output import check_output, write_hits
    from sigsim.cli.weights import read_weights
    from sigsim.inputs.files import find_files
    from sigsim.inputs.formats import FORMATS, applicable, read_files
    from sigsim.inputs.options import Options
    from sigsim.runtime.devices import Device, resolve_device
    from sigsim.search.options import ScoringOptions, make_selection
    from sigsim.search.plan import ITSELF, plan_search

    selection = make_selection(asked.k, asked.threshold)
    weights = asked.weights, asked.query_weights
    scoring = ScoringOptions(asked.metric, asked.alpha, asked.beta, *map(read_weights, weights))
    library_files = find_files(asked.library, FORMATS, None)
    query_files = [] if asked.queries is None else find_files(asked.queries, FORMATS, None)
    inputs = [Path(file.path) for file in (*library_files, *query_files) if file.local]
    check_output(asked.output, [*inputs, *filter(None, weights)])

    # An option that one side has no use for is meant for the other.
    given = Options(
        comma_list(asked.signature),
        asked.id_column,
        asked.kind,
        asked.width,
        asked.partition_rows,
        asked.counts,
    )
    inherited = applicable(given, query_files)
    library_options = (
        applicable(given, library_files) if query_files and inherited == given else given
    )
    if asked.query_kind not in (None, inherited.kind):
        inherited = replace(inherited, kind=asked.query_kind or None, counts=None)
    query_options = replace(
        inherited,
        signature=comma_list(asked.query_signature) or inherited.signature,
        id=inherited.id if asked.query_id is None else asked.query_id or None,
        counts=inherited.counts if asked.query_counts is None else asked.query_counts or None,
    )
    with cluster(asked.scheduler, asked.workers, asked.device):
        table = read_files(library_files, library_options, resolve_device(asked.device))
        table = table if asked.where is None else table.where(asked.where)
        table = table.normalize() if asked.normalize else table
        queries = read_files(query_files, query_options, Device()) if query_files else ITSELF
        columns = comma_list(asked.columns), comma_list(asked.query_columns)
        plan = plan_search(table, queries, selection, scoring, *columns)
        write_hits(plan.tables(), asked.output, verbatim=asked.verbatim)
