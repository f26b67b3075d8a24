"""A table described for a person, by `sigsim info` and in a notebook."""

from html import escape

from sigsim.errors import SigsimError, listed
from sigsim.table.table import Summary, Table

MOST_SHOWN = 2000  # characters of a fact, in a notebook


def facts_of(table: Table, summary: Summary | None) -> list[tuple[str, object]]:
    """Without a summary, only what is known before the rows are read."""
    space, unread = table.space, "known after persist()"
    columns = [f"{field.name} ({str(field.type).removeprefix('large_')})" for field in table.schema]
    rows: object = "uncounted" if table.source.known_lengths is None else table.rows
    encoding = memory = unread
    if summary:
        rows, encoding = summary.rows, "; ".join(sorted(summary.encodings)) or "none"
        row_bytes = summary.block_bytes / max(1, summary.rows)
        memory = f"{summary.block_bytes / 1e6:,.1f} MB, {row_bytes:,.0f} bytes a row"
    facts = [
        ("library", table.name),
        ("rows", rows),
        ("skipped", summary and table.skips and len(table.skips.rows)),
        ("width", "hashed 64-bit feature ids" if space.hashed else space.width),
        ("step", table.step),
        ("features", space.names and listed(space.names)),
        ("fingerprint", space.fingerprint),
        ("ksize", space.ksize),
        ("scaled", listed(space.scaled) if space.scaled else None),
        ("normalized", "yes" if table.normalized else None),
        ("id", columns[0]),
        ("metadata", ", ".join(columns[1:]) or "none"),
        ("encoding", encoding),
        ("memory", memory),
        ("partitions", table.source.count),
        ("device", table.device.name),
    ]
    return [(label, value) for label, value in facts if value is not None]


def as_html(table: Table) -> str:
    """It reads no rows that are not resident."""
    try:
        summary = table.summary() if table.source.resident else None
    except SigsimError:  # its cluster has closed
        summary = None
    lines = []
    for label, value in facts_of(table, summary):
        text = f"{value:,}" if isinstance(value, int) else str(value)
        text = text if len(text) <= MOST_SHOWN else f"{text[:MOST_SHOWN]}..."
        lines.append(f'<tr><th>{label}</th><td style="text-align: left">{escape(text)}</td></tr>')
    # The classes keep MathJax from taking a name's dollar signs for a formula.
    start = '<table class="tex2jax_ignore mathjax_ignore"><caption>sigsim.Signatures</caption>'
    return f"{start}{''.join(lines)}</table>"
