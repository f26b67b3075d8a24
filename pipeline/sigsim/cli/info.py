"""`sigsim info`"""

from sigsim.cli import options as shared
from sigsim.cli.running import cluster
from sigsim.cli.terminal import print_facts


def info(
    library: shared.Library,
    where: shared.Where = None,
    id_column: shared.Id = None,
    signature: shared.Signature = None,
    counts: shared.Counts = None,
    kind: shared.Kind = None,
    width: shared.Width = None,
    partition_rows: shared.PartitionRows = None,
    device: shared.Device = "auto",
    scheduler: shared.Scheduler = None,
    workers: shared.Workers = None,
) -> None:
    """Read and check all of LIBRARY, and describe it."""
    from sigsim.errors import listed
    from sigsim.inputs.files import find_files
    from sigsim.inputs.formats import FORMATS, read_files
    from sigsim.inputs.options import Options
    from sigsim.runtime.devices import resolve_device

    options = Options(shared.comma_list(signature), id_column, kind, width, partition_rows, counts)
    files = find_files(library, FORMATS, None)
    with cluster(scheduler, workers, device):
        table = read_files(files, options, resolve_device(device))
        table = table if where is None else table.where(where)
        summary = table.summary()
    columns = [f"{field.name} ({str(field.type).removeprefix('large_')})" for field in table.schema]
    row_bytes = summary.block_bytes / max(1, summary.rows)
    facts = [
        ("library", table.name),
        ("rows", summary.rows),
        ("width", table.space if table.space.hashed else table.space.width),
        ("features", table.space.names and listed(table.space.names)),
        ("fingerprint", table.space.fingerprint),
        ("id", columns[0]),
        ("metadata", ", ".join(columns[1:]) or "none"),
        ("encoding", "; ".join(sorted(summary.encodings)) or "none"),
        ("memory", f"{summary.block_bytes / 1e6:,.1f} MB, {row_bytes:,.0f} bytes a row"),
        ("partitions", table.source.count),
        ("device", table.device.name),
    ]
    print_facts([(label, value) for label, value in facts if value is not None])
