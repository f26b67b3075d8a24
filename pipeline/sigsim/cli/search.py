"""`sigsim search` and `sigsim neighbors`"""

from typing import Annotated, Any

from typer import Option

from sigsim.cli import options as shared
from sigsim.cli.options import with_options
from sigsim.jobs.session import run_command

Queries = Annotated[
    str | None, Option(help="The queries, in any format that LIBRARY may have; or one SMILES.")
]
Batches = Annotated[
    str | None,
    Option(help="Instead, search these batches of LIBRARY, as 7,9, each against those before it."),
]


@with_options(shared.SEARCHING, shared.OPENING, shared.OF_THE_QUERIES, shared.RUNNING_OPTIONS)
def search(
    library: shared.Library, queries: Queries = None, batches: Batches = None, **options: Any
) -> None:
    """Find the rows of LIBRARY that are most similar to each query."""
    run_command("search", library=library, queries=queries, batches=batches, **options)


@with_options(shared.SEARCHING, shared.OPENING, shared.RUNNING_OPTIONS)
def neighbors(library: shared.Library, **options: Any) -> None:
    """Find, for each row of LIBRARY, the other rows that are most similar to it."""
    run_command("neighbors", library=library, **options)
