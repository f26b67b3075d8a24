"""`sigsim build`"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Any

from typer import Argument, Option

from sigsim.cli import options as shared
from sigsim.cli.running import cluster

Inputs = Annotated[list[str], Argument(help="Files, globs, folders or URLs, as `search` takes.")]
Output = Annotated[str, Option("-o", "--output", help="The library: a folder that ends in .sigs.")]
Append = Annotated[bool, Option("--append", help="Add the inputs that the library lacks.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the library.")]


@shared.with_options(shared.OPENING)
def build(
    inputs: Inputs,
    output: Output,
    append: Append = False,
    overwrite: Overwrite = False,
    normalize: shared.Normalize = False,
    **more: Any,
) -> None:
    """Store INPUTS as a library, which is read fast and can grow."""
    from sigsim.cli import opening
    from sigsim.library.fitting import as_library
    from sigsim.library.folder import is_written
    from sigsim.library.manifest import read_manifest
    from sigsim.library.writer import check_target, write_library

    asked = SimpleNamespace(**more)
    folder = check_target(output, append=append, overwrite=overwrite)
    options = opening.given_options(asked)
    if append and is_written(folder):
        options = replace(options, library=as_library(folder.name, read_manifest(folder)))
    files = opening.files_named(inputs, asked)
    if append:  # a folder of inputs may hold the library too, whose columns are not theirs
        files = [file for file in files if file.path != folder.path] or files
    with cluster(asked.scheduler, asked.workers, asked.device):
        table = opening.open_library(files, options, asked)
        table = table.normalize() if normalize else table
        write_library(table, output, append=append, overwrite=overwrite)
        opening.tell_skipped(table)
