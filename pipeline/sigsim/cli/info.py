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

    asked = SimpleNamespace(**options)
    given, files = opening.given_options(asked), opening.files_named(library, asked)
    with cluster(asked.scheduler, asked.workers, asked.device):
        table = opening.open_library(files, given, asked)
        summary = table.summary()
    columns = [f"{field.name} ({str(field.type).removeprefix('large_')})" for field in table.schema]
    row_bytes = summary.block_bytes / max(1, summary.rows)
    facts = [
        ("library", table.name),
        ("rows", summary.rows),
        ("skipped", table.skips and len(table.skips.rows)),
        ("width", "hashed 64-bit feature ids" if table.space.hashed else table.space.width),
        ("step", table.step),
        ("features", table.space.names and listed(table.space.names)),
        ("fingerprint", table.space.fingerprint),
        ("ksize", table.space.ksize),
        ("scaled", listed(table.space.scaled) if table.space.scaled else None),
        ("normalized", "yes" if table.normalized else None),
        ("id", columns[0]),
        ("metadata", ", ".join(columns[1:]) or "none"),
        ("encoding", "; ".join(sorted(summary.encodings)) or "none"),
        ("memory", f"{summary.block_bytes / 1e6:,.1f} MB, {row_bytes:,.0f} bytes a row"),
        ("partitions", table.source.count),
        ("device", table.device.name),
    ]
    if [file.suffix for file in files] == [LIBRARY_SUFFIX]:
        for number, time, sources in read_manifest(files[0]).batches:
            rows, names = sum(each.rows for each in sources), (each.name for each in sources)
            facts.append((f"batch {number}", f"{time}, {rows:,} rows from {listed(names, 3)}"))
    print_facts([(label, value) for label, value in facts if value is not None])
