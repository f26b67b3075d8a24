"""Text for a person. Users' text is never taken for markup or for terminal codes."""

import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from sigsim.errors import printable
from sigsim.redaction import redacted


def tell(message: str) -> None:
    """On standard error; with the time, unless someone is watching."""
    when = "" if sys.stderr.isatty() else f"{timestamp()} "
    sys.stderr.write(f"{when}sigsim: {printable(redacted(message))}\n")  # whole, among threads


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def print_facts(facts: Sequence[tuple[str, object]]) -> None:
    indent = max(len(label) for label, _ in facts)
    for label, value in facts:
        print(f"{label:<{indent}}  {printable(value)}")


def print_table(names: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console().print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else printable(value)
