"""`sigsim info`"""

from types import SimpleNamespace
from typing import Any

from sigsim.cli import options as shared
from sigsim.cli.running import cluster
from sigsim.cli.terminal import print_facts


@shared.with_options(shared.OPENING)
def info(library: shared.Library, **options: Any) -> None:
    """Read and check all of LIBRARY, and describe it."""
    from sigsim.cli import opening
    from sigsim.errors import listed
    from sigsim.inputs.files import LIBRARY_SUFFIX
    from sigsim.library.manifest import read_manifest
    from sigsim.table.facts import facts_of

    asked = SimpleNamespace(**options)
    given, files = opening.given_options(asked), opening.files_named(library, asked)
    with cluster(asked.scheduler, asked.workers, asked.device):
        table = opening.open_library(files, given, asked)
        summary = table.summary()
    facts = facts_of(table, summary)
    if [file.suffix for file in files] == [LIBRARY_SUFFIX]:
        for number, time, sources in read_manifest(files[0]).batches:
            rows, names = sum(each.rows for each in sources), (each.name for each in sources)
            facts.append((f"batch {number}", f"{time}, {rows:,} rows from {listed(names, 3)}"))
    print_facts(facts)
