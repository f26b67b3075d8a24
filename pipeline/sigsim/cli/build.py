"""`sigsim build` and `sigsim info`"""

from typing import Annotated, Any

from typer import Argument, Option

from sigsim.cli import options as shared
from sigsim.jobs.session import run_command

Inputs = Annotated[list[str], Argument(help="Files, globs, folders or URLs, as `search` takes.")]
Output = Annotated[
    str, Option("-o", "--output", help="The library: a folder or S3 URL that ends in .sigs.")
]
Append = Annotated[bool, Option("--append", help="Add the inputs that the library lacks.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the library.")]
DropColumns = Annotated[
    str | None, Option(help="Metadata to leave out, as A,B.", rich_help_panel=shared.METADATA)
]


@shared.with_options(shared.OPENING, shared.RUNNING_OPTIONS)
def build(
    inputs: Inputs,
    output: Output,
    append: Append = False,
    overwrite: Overwrite = False,
    normalize: shared.Normalize = False,
    drop_columns: DropColumns = None,
    **more: Any,
) -> None:
    """Store INPUTS as a library, which is read fast and can grow."""
    how = {"append": append, "overwrite": overwrite, "normalize": normalize}
    run_command("build", inputs=inputs, output=output, drop_columns=drop_columns, **how, **more)


@shared.with_options(shared.OPENING, shared.RUNNING_OPTIONS)
def info(library: shared.Library, **options: Any) -> None:
    """Read and check all of LIBRARY, and describe it."""
    run_command("info", library=library, **options)
