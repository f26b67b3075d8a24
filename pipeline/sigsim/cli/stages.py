"""`sigsim cluster`, `sigsim embed` and `sigsim pick`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import sigsim
from sigsim.cli import options as shared
from sigsim.cli import running
from sigsim.cli.terminal import tell

if TYPE_CHECKING:
    from sigsim.table.table import Table


def _count(help: str, *flags: str) -> Any:
    return Annotated[int | None, Option(*flags, help=help)], None


def _number(help: str) -> Any:
    return Annotated[float | None, Option(help=help)], None


# Named as the functions' keywords are.
CLUSTERING: shared.Group = {
    "method": (
        Annotated[str, Option(help="butina, dbscan, components, hdbscan or kmeans.")],
        "butina",
    ),
    "threshold": _number("The least score of neighbours, for butina, dbscan and components."),
    "min_samples": _count("The neighbours that make a row dense; 5 by default."),
    "min_cluster_size": _count("For hdbscan; 5 by default."),
    "n_clusters": _count("For kmeans."),
    "on": (
        Annotated[
            str | None,
            Option(help="For hdbscan and kmeans: landmarks (the default), umap, tsne or pcoa."),
        ],
        None,
    ),
    "landmarks": _count("How many rows to draw as landmarks; 100 by default."),
}
EMBEDDING: shared.Group = {
    "method": (Annotated[str, Option(help="umap, tsne or pcoa.")], "umap"),
    "n_components": (Annotated[int, Option(help="The number of coordinates.")], 2),
    "k": _count("UMAP's neighbours; 15 by default.", "-k"),
    "min_dist": _number("UMAP's least distance between points; 0.1 by default."),
    "perplexity": _number("For tsne; 30 by default."),
}
STAGE: shared.Group = {
    "seed": (Annotated[int, Option(help="For what is drawn at random.")], 0),
    **shared.WRITING,
    **shared.SCORING_OPTIONS,
    "columns": (shared.Columns, None),
    **shared.OPENING,
}
Plot = Annotated[Path | None, Option(help="Draw the map, as .png, .svg or .pdf.")]
Color = Annotated[str | None, Option(help="The column to colour the plot by.")]
Picks = Annotated[int, Option("-n", help="How many rows to pick.")]


@shared.with_options(CLUSTERING, STAGE)
def cluster(library: shared.Library, **options: Any) -> None:
    """Give each row of LIBRARY a cluster."""
    import numpy as np

    asked = SimpleNamespace(library=library, **options)
    with _opened(asked) as (table, settings):
        settings |= {name: options[name] for name in CLUSTERING}
        centred = asked.method in ("butina", "components")
        found = sigsim.ml.cluster(sigsim.Signatures(table), return_centers=centred, **settings)
        labels, *centres = map(_on_host, found if centred else [found])
        marks = {"center": np.isin(np.arange(len(labels)), centres[0])} if centred else {}
        _write(asked, table, {"cluster": labels, **marks})
    noise = f", and {count:,} of noise" if (count := (labels < 0).sum()) else ""
    tell(f"{len(labels) - count:,} rows in {labels.max(initial=-1) + 1:,} clusters{noise}")


@shared.with_options(EMBEDDING, STAGE)
def embed(library: shared.Library, plot: Plot = None, color: Color = None, **options: Any) -> None:
    """Give each row of LIBRARY a place on a map."""
    from sigsim.cli.output import PICTURES, replacing

    asked = SimpleNamespace(library=library, **options)
    if color is not None and plot is None:
        raise sigsim.InputError("--color goes with --plot FILE")
    if plot and asked.n_components < 2:
        raise sigsim.InputError("--plot needs at least two coordinates")
    draw = plot and sigsim.plot.embedding  # fails now if Matplotlib is missing
    with _opened(asked, plot, PICTURES) as (table, settings):
        table.checked_columns(color)
        settings |= {name: options[name] for name in EMBEDDING}
        points = _on_host(sigsim.ml.embed(sigsim.Signatures(table), **settings))
        _write(asked, table, {f"{asked.method}_{n}": axis for n, axis in enumerate(points.T, 1)})
        if plot and draw:
            with replacing(plot) as stream:
                figure = draw(sigsim.Signatures(table), points, color)
                figure.savefig(stream, format=plot.suffix[1:].lower(), dpi=150)


@shared.with_options(STAGE)
def pick(library: shared.Library, n: Picks, **options: Any) -> None:
    """Pick N diverse rows of LIBRARY, each the farthest from those before it."""
    import numpy as np

    asked = SimpleNamespace(library=library, **options)
    with _opened(asked) as (table, settings):
        picks = _on_host(sigsim.ml.pick_diverse(sigsim.Signatures(table), n, **settings))
        order = np.argsort(np.argsort(picks))
        _write(asked, table.take(np.sort(picks)), {"pick": np.arange(n)}, order)


@contextmanager
def _opened(
    asked: SimpleNamespace, picture: Path | None = None, kinds: tuple[str, ...] = ()
) -> Iterator[tuple["Table", dict[str, Any]]]:
    """The library, read once if there is room, and the settings that every stage takes."""
    from sigsim.cli import opening
    from sigsim.cli.output import check_output
    from sigsim.search.alignment import accepted_rows

    scoring, files = opening.scoring_options(asked), opening.files_named(asked.library, asked)
    check_output(asked.output, inputs := opening.input_paths(asked, files))
    check_output(picture, inputs, kinds)
    with running.cluster(asked.scheduler, asked.workers, asked.device):
        table = opening.open_library(files, opening.given_options(asked), asked)
        table = table.normalize() if asked.normalize else table
        table = accepted_rows(table, scoring)
        table.checked_columns(shared.comma_list(asked.columns))
        yield table.for_many_passes(table.schema.names), {**scoring._asdict(), "seed": asked.seed}
        opening.tell_skipped(table)


def _on_host(array: Any) -> Any:
    from sigsim_kernels.arrays import to_host

    return to_host(array)


def _write(
    asked: SimpleNamespace, table: "Table", results: dict[str, Any], order: Any = None
) -> None:
    """The id, the results and the metadata. `order` gives the table's row for each result."""
    import pyarrow as pa

    from sigsim.cli.output import write_rows
    from sigsim.table.metadata import free_name

    metadata = table.metadata([table.id_column, *shared.comma_list(asked.columns)])
    metadata = metadata if order is None else metadata.take(order)
    names, taken = metadata.column_names, {*results, *metadata.column_names}
    names = [free_name(name, "source", taken) if name in results else name for name in names]
    first, *rest = zip(names, metadata.columns, strict=True)
    rows = pa.table(dict([first, *results.items(), *rest]))
    write_rows(iter([rows]), asked.output, verbatim=asked.verbatim)
