"""Find a table's separator and its header, below any titles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from sigsim.errors import InputError
from sigsim.inputs import limits
from sigsim.inputs.molecules import SMILES_NAME
from sigsim.inputs.pieces import DEFAULT_ID
from sigsim.inputs.text.cells import ABSENT, CODE, NUMBER, kinds_of_texts
from sigsim.inputs.text.grid import Dialect, is_filled
from sigsim.table.metadata import free_name

HEAD_ROWS = 200
SEPARATORS = "\t;,|"  # where two fit equally, the earlier is less likely to be part of a cell
# What QIIME 2 takes for an id, and so a few more spellings.
ID_NAME = re.compile(r"#?(sample|feature|otu|asv)?[ _.-]?id|sample_name", re.IGNORECASE)
# Columns that hold numbers, yet are seldom features.
LABEL_NAME = re.compile(
    r"(.*[ _.-]|site|plot|sample)?(id|no|nr|num|number|index|code)\.?|(?-i:.+ID|.*[a-z]Id)"
    r"|#|cid|key|row|name|unnamed: \d+|label|class|target|group|batch|total|sum"
    r"|site|plot|sample|station|subject|relev[eé]|quadrat|transect|replicate"
    r"|year|month|day|date|lat|latitude|lon|long|longitude",
    re.IGNORECASE,
)
FEATURE_NAME = re.compile(r"species|taxon|otu|asv|gene|feature", re.IGNORECASE)
QIIME_ID = re.compile(r"#Sample ?ID", re.IGNORECASE)
BIOM_TITLE = "# constructed from biom file"
BIOM_ID = re.compile(r"#OTU ?ID", re.IGNORECASE)

Row = tuple[int, list[str]]  # the line from 0, and the cells


class Header(NamedTuple):
    names: tuple[str, ...]  # empty for a column that has none
    rows_used: int  # of those that were given; the data follow
    named: bool = True  # or else the columns are merely numbered
    row_names: int | None = None  # the column of ids, where the header's form marks one
    comments: bool = False  # rows that begin with # are no data
    declared_text: frozenset[str] = frozenset()
    biom: bool = False
    notes: tuple[str, ...] = ()


def sniff_dialect(head: str, name: str, *, spaces: bool) -> Dialect:
    """The separator that gives most rows one width. `spaces` allows those as a last resort."""
    if len(head) > limits.MOST_FEATURES:  # before a Python object is made of each cell
        for number, line in enumerate(head.split("\n"), start=1):
            limits.require_width(
                max(map(line.count, SEPARATORS + " " * spaces)), f"{name}, line {number}"
            )
    if stated := re.match(r'"?sep=(.)"?\r?\n', head):  # Excel's hint
        return Dialect(stated[1] if stated[1].isascii() else ",")
    found = [each for each in SEPARATORS if each in head] or [" " if spaces else ","]
    separator = max(found, key=lambda each: _agreement(head, each)) if found[1:] else found[0]
    lines = [line for line in head.split("\n") if separator in line][:HEAD_ROWS]
    bare = (re.sub(r'"[^"]*"', '""', line) for line in lines)
    spaced = sum(0 < line.count(separator) == line.count(f"{separator} ") for line in bare)
    return Dialect(separator, padded=separator != " " and 2 * spaced > len(lines))


def head_rows(head: str, dialect: Dialect) -> list[Row]:
    rows = (row for row in dialect.rows(head, strict=False) if is_filled(row[1]))
    return list(islice(rows, HEAD_ROWS))


def _agreement(head: str, separator: str) -> int:
    widths = [len(cells) for _, cells in head_rows(head, Dialect(separator))]
    width = _usual([each for each in widths if each > 1] or [0])
    # R's write.table leaves out the header's first cell.
    return widths.count(width) + (width > 2 and widths[0] == width - 1)


def _usual(widths: Sequence[int]) -> int:
    return max((count, width) for width, count in Counter(widths).items())[1]


def find_header(rows: Sequence[Row], stated: bool | None, name: str, unit: str) -> Header:
    """`stated` says whether the table has a header, where the user knows."""
    if not rows:
        raise InputError(f"{name} is empty")
    cells = [[cell.strip() for cell in row] for _, row in rows]
    width = _usual([_extent(row) for row in cells[-(len(cells) + 1) // 2 :]])
    first = next(n for n in range(len(cells)) if not _is_title(cells, n, width, stated))
    names, data, line = cells[first], cells[first + 1 :], rows[first][0] + 1
    notes = (f"the table begins on {unit} {line}",) if first else ()
    if stated is False:
        numbered = tuple(str(number + 1) for number in range(max(width, _extent(names))))
        return Header(numbered, first, named=False, notes=notes)
    if stated is None and _could_be_data(names):
        raise InputError(
            f"{name}, {unit} {line} holds numbers where a header would have names; set header "
            "to True (--header) if they are names, or to False (--no-header) if there is none"
        )
    directives = [row for row in data if row[0].lower().startswith("#q2:")]
    types = next((row for row in directives if row[0].lower() == "#q2:types"), [])
    text = {each for each, kind in zip(names, types, strict=False) if kind.lower() == "categorical"}
    biom = cells[0][0].lower() == BIOM_TITLE or any(map(BIOM_ID.fullmatch, names))
    comments = not biom and (bool(directives) or bool(QIIME_ID.fullmatch(names[0])))
    if len(names) > 1 and not _is_id(names[0]):
        names = [names[0].removeprefix("# "), *names[1:]]  # as numpy.savetxt writes a header
    names, row_names = _with_row_names(names, data, width)
    notes = () if biom else notes
    return Header(tuple(names), first + 1, True, row_names, comments, frozenset(text), biom, notes)


def _is_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name))


def _extent(row: Sequence[str]) -> int:
    return next(len(row) - back for back, cell in enumerate(reversed(row)) if cell)


def _count_numbers(row: Sequence[str]) -> int:
    kinds = kinds_of_texts(row)
    return int(np.count_nonzero(kinds & int(NUMBER | CODE)))


def _is_title(rows: Sequence[Sequence[str]], number: int, width: int, headed: bool | None) -> bool:
    row, below = rows[number], rows[number + 1 : number + 2]
    if not below or (_is_id(row[0]) and len(row) >= width):
        return False
    if headed is False:  # a row of full width is then data, however empty
        return len(row) == 1 < width or row[0].startswith("# ")
    filled, next_filled = (sum(map(bool, each)) for each in (row, below[0]))
    margin = min(next(n for n, cell in enumerate(each) if cell) for each in rows[number:][:9])
    if row[0].startswith("#") and (len(row) != len(below[0]) or not _count_numbers(below[0])):
        return len(row) != width or below[0][0].startswith("#")
    if filled == 1 and width > 1 and (row[margin] or width - margin > 2):
        return True
    if filled < width - margin - 1:  # a header names all columns, or all but the ids
        return 2 * filled < width - margin or not _count_numbers(below[0])
    # Details above a table of numbers, or group names: the real header is the last without any.
    further = rows[number + 2 : number + 3]
    has_gaps = len(row) < width or not all(row[margin + 1 : width])
    familiar = any(LABEL_NAME.fullmatch(name) or SMILES_NAME.fullmatch(name) for name in row)
    if has_gaps and filled < next_filled and further and not familiar:
        return not _count_numbers(below[0]) and _count_numbers(further[0]) > 0
    return False


def _could_be_data(names: Sequence[str]) -> bool:
    """Numbers may name features, such as wavelengths, but then the first cell shows it."""
    if not names[0] or any(
        each.fullmatch(names[0]) for each in (ID_NAME, LABEL_NAME, FEATURE_NAME)
    ):
        return False
    kinds = kinds_of_texts(names)
    present = np.count_nonzero(kinds & int(ABSENT) == 0)
    numbers = np.count_nonzero(kinds & int(NUMBER | CODE))
    return bool(numbers > 0 and (numbers >= present - 1 or 2 * numbers > present))


def _with_row_names(
    names: list[str], data: Sequence[Sequence[str]], width: int
) -> tuple[list[str], int | None]:
    """R gives its row names an empty header cell, or none at all."""
    labelled = _is_id(names[0]) or LABEL_NAME.fullmatch(names[0])
    if data and names[0] and not labelled and all(len(row) > len(names) for row in data[:9]):
        names = ["", *names] if width == len(names) + 1 else names
    named = _extent(names)
    names = names[: max(named, min(width, len(names)))]
    first_named = next(place for place, name in enumerate(names) if name)
    column = first_named - 1
    if column < 0 or (data and not any("".join(row[column : column + 1]) for row in data)):
        return names, None
    # pandas writes its index likewise, beside the real ids.
    taken = [DEFAULT_ID] * any(map(_is_id, names))
    names[column] = free_name(DEFAULT_ID, "row", [*taken, *names])
    return names, column
