"""The suites' figures as Markdown."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from chart import draw_chart
from harness import Figure

INTRODUCTION = """# Benchmarks

`benchmarks/run.py` writes this page. [Performance](performance.md) has the command, the method, and
where a peer wins. A search is for the top 10 by Ruzicka at width 1024, unless its row differs.
"""
PAGE, CHART = "benchmarks.md", "benchmarks.svg"


def write_page(records: list[dict[str, Any]], folder: Path) -> Path:
    suites = [[Figure(*fields) for fields in record["figures"]] for record in records]
    lines = [INTRODUCTION]
    if charted := [figure for figures in suites for figure in figures if figure.chart]:
        draw_chart(charted, folder / CHART)
        lines += [f"![Pairs scored a second, by sigsim and its peers]({CHART})", ""]
    lines += _machines(records)
    for record, figures in zip(records, suites, strict=True):
        lines += ["", f"## {record['title']}", "", *_table(figures)]
        lines += [f"\n**{case} failed.**" for case in record["failed"]]
    (folder / PAGE).write_text("\n".join(lines) + "\n")
    return folder / PAGE


def _machines(records: list[dict[str, Any]]) -> Iterator[str]:
    hosts: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        hosts.setdefault(record["machine"]["hardware"][-1], []).append(record)
    yield from _head("Sections", "Hardware", "Software")
    for own in hosts.values():
        hardware, software = (
            ", ".join(dict.fromkeys(item for each in own for item in each["machine"][part]))
            for part in ("hardware", "software")
        )
        yield _row("; ".join(each["title"] for each in own), hardware, software)


def _table(figures: list[Figure]) -> Iterator[str]:
    """A grid if the same things are measured of every work, and otherwise a list."""
    works = [list(own) for _, own in groupby(figures, lambda figure: figure.work)]
    if len(works) > 1 and len({tuple(figure.what for figure in own) for own in works}) == 1:
        yield from _head("", *(figure.what for figure in works[0]))
        yield from (_row(own[0].work, *map(_measured, own)) for own in works)
        return
    yield from _head("Work", "Of", "Measured")
    for own in works:
        for number, (subject, its) in enumerate(groupby(own, lambda f: f.what.partition(":")[0])):
            cells = (f"{f.what.partition(':')[2].strip()} {_measured(f)}".strip() for f in its)
            yield _row("" if number else own[0].work, subject, "; ".join(cells))


def _measured(figure: Figure) -> str:
    text = _amount(figure.value, figure.unit)
    if target := figure.at_most or figure.at_least:
        side = "most" if figure.at_most else "least"
        text += f" ({'**missed**: ' * figure.missed}at {side} {_amount(target, figure.unit)})"
    return text


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = 1000 * value, "ms"
    if value >= 1e5:
        return f"{value:.1e} {unit}".replace("e+0", "e").replace("e+", "e")
    return f"{float(f'{value:.3g}'):,g} {unit}"


def _head(*names: str) -> list[str]:
    return [_row(*names), _row(*["---"] * len(names))]


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |".replace("|  |", "| |")
