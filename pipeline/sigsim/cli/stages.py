"""`sigsim cluster`, `sigsim embed` and `sigsim pick`"""

from typing import Annotated, Any

from typer import Option

from sigsim.cli import options as shared
from sigsim.jobs.session import run_command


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
    "min_samples": _count("The neighbours that make a row dense; 5, or --min-cluster-size."),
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
    "prefix": (Annotated[str, Option(help="Put before the names of the results' columns.")], ""),
    **shared.WRITING,
    **shared.SCORING_OPTIONS,
    "columns": (shared.Columns, None),
    **shared.OPENING,
    **shared.RUNNING_OPTIONS,
}
Plot = Annotated[str | None, Option(help="Draw the map, as .png, .svg or .pdf.")]
Color = Annotated[str | None, Option(help="The column to colour the plot by.")]
Picks = Annotated[int, Option("-n", help="How many rows to pick.")]


@shared.with_options(CLUSTERING, STAGE)
def cluster(library: shared.Library, **options: Any) -> None:
    """Give each row of LIBRARY a cluster."""
    run_command("cluster", library=library, **options)


@shared.with_options(EMBEDDING, STAGE)
def embed(library: shared.Library, plot: Plot = None, color: Color = None, **options: Any) -> None:
    """Give each row of LIBRARY a place on a map."""
    run_command("embed", library=library, plot=plot, color=color, **options)


@shared.with_options(STAGE)
def pick(library: shared.Library, n: Picks, **options: Any) -> None:
    """Pick N diverse rows of LIBRARY, each the farthest from those before it."""
    run_command("pick", library=library, n=n, **options)
