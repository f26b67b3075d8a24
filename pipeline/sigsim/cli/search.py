"""`sigsim search`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from sigsim.cli import options as shared
from sigsim.cli.options import INPUT, METADATA, SCORING, comma_list
from sigsim.cli.running import cluster


def search(
    library: shared.Library,
    queries: Annotated[str, Option(help="The queries, in any format that LIBRARY may have.")],
    k: Annotated[int | None, Option("-k", help="Hits a query; 10 without a threshold.")] = None,
    threshold: Annotated[float | None, Option(help="The least score of a hit.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .tsv or .parquet file.")
    ] = None,
    verbatim: Annotated[
        bool, Option("--verbatim", help="Do not mark CSV text that looks like a formula.")
    ] = False,
    metric: Annotated[
        str,
        Option(
            help="ruzicka (tanimoto), jaccard, dice, tversky, containment, cosine or pearson.",
            rich_help_panel=SCORING,
        ),
    ] = "ruzicka",
    alpha: Annotated[
        float | None, Option(help="Tversky's weight on the query's own.", rich_help_panel=SCORING)
    ] = None,
    beta: Annotated[
        float | None, Option(help="Tversky's weight on the target's own.", rich_help_panel=SCORING)
    ] = None,
    weights: Annotated[
        Path | None, Option(help="A weight a feature: .npy, or text.", rich_help_panel=SCORING)
    ] = None,
    query_weights: Annotated[
        Path | None, Option(help="Other weights for the queries.", rich_help_panel=SCORING)
    ] = None,
    columns: Annotated[
        str | None, Option(help="The hits' metadata to add, as A,B.", rich_help_panel=METADATA)
    ] = None,
    where: shared.Where = None,
    id_column: shared.Id = None,
    signature: shared.Signature = None,
    kind: shared.Kind = None,
    width: shared.Width = None,
    partition_rows: shared.PartitionRows = None,
    query_id: Annotated[
        str | None, Option(help="Replaces --id for the queries.", rich_help_panel=INPUT)
    ] = None,
    query_signature: Annotated[
        str | None, Option(help="Replaces --signature for the queries.", rich_help_panel=INPUT)
    ] = None,
    device: shared.Device = "auto",
    scheduler: shared.Scheduler = None,
    workers: shared.Workers = None,
) -> None:
    """Find the rows of LIBRARY that are most similar to each query."""
    from sigsim.cli.output import check_output, write_hits
    from sigsim.cli.weights import read_weights
    from sigsim.inputs.files import find_files
    from sigsim.inputs.formats import FORMATS, applicable, read_files
    from sigsim.inputs.options import Options
    from sigsim.runtime.devices import Device, resolve_device
    from sigsim.search.hits import search_in_batches
    from sigsim.search.options import ScoringOptions, make_selection
    from sigsim.search.queries import prepare_queries

    selection = make_selection(k, threshold)
    scoring = ScoringOptions(metric, alpha, beta, *map(read_weights, (weights, query_weights)))
    library_files, query_files = (find_files(path, FORMATS, None) for path in (library, queries))
    inputs = [Path(file.path) for file in (*library_files, *query_files) if file.local]
    check_output(output, [*inputs, *filter(None, (weights, query_weights))])

    # An option that one side has no use for is meant for the other.
    given = Options(comma_list(signature), id_column, kind, width, partition_rows)
    inherited = applicable(given, query_files)
    library_options = applicable(given, library_files) if inherited == given else given
    query_options = replace(
        inherited,
        signature=comma_list(query_signature) or inherited.signature,
        id=inherited.id if query_id is None else query_id or None,
    )
    with cluster(scheduler, workers, device):
        table = read_files(library_files, library_options, resolve_device(device))
        table = table if where is None else table.where(where)
        wanted = table.checked_columns(comma_list(columns))
        prepared = prepare_queries(table, read_files(query_files, query_options, Device()), scoring)
        write_hits(search_in_batches(table, prepared, selection, wanted), output, verbatim=verbatim)
