"""What kind of value each text cell holds, and the value."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntFlag, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Cell(IntFlag):
    WHOLE = auto()
    POINT = auto()  # 1.5
    COMMA = auto()  # 1,5
    POINT_OR_THOUSANDS = auto()  # 1.500
    COMMA_OR_THOUSANDS = auto()  # 1,500
    EXPONENT = auto()  # 1e+03, with neither mark
    EXPONENT_OR_CODE = auto()  # 12E4
    INFINITE = auto()
    PADDED = auto()  # 007
    HUGE = auto()  # too many digits for int64
    BOOLEAN = auto()
    EMPTY = auto()
    MISSING = auto()
    TEXT = auto()


ABSENT = Cell.EMPTY | Cell.MISSING
CODE = Cell.PADDED | Cell.HUGE  # digits that a number would not give back
FRACTIONS = {".": Cell.POINT | Cell.POINT_OR_THOUSANDS, ",": Cell.COMMA | Cell.COMMA_OR_THOUSANDS}
FLOAT = Cell.EXPONENT | Cell.EXPONENT_OR_CODE | Cell.INFINITE  # under either mark
NUMBER = Cell.WHOLE | FLOAT | FRACTIONS["."] | FRACTIONS[","]

_POWER = r"([eE][+-]?[0-9]+)"
# The first that fits counts. The commonest come early, as each is tried only on what is left.
PATTERNS = {
    Cell.WHOLE: r"[+-]?(0|[1-9][0-9]{0,17})",
    Cell.POINT_OR_THOUSANDS: r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}",
    Cell.POINT: rf"[+-]?([0-9]+\.[0-9]*|\.[0-9]+){_POWER}?",
    Cell.COMMA_OR_THOUSANDS: r"[+-]?[1-9][0-9]{0,2},[0-9]{3}",
    Cell.COMMA: rf"[+-]?[0-9]*,[0-9]+{_POWER}?",
    Cell.EXPONENT_OR_CODE: r"[0-9]+[eE][0-9]+",
    Cell.EXPONENT: rf"[+-]?[0-9]+{_POWER}",
    Cell.PADDED: r"[+-]?[0-9]{1,18}",
    Cell.HUGE: r"[+-]?[0-9]+",
    Cell.EMPTY: "",
    Cell.MISSING: r"NA|(?i:n/a|#n/a|nan|null)",
    Cell.INFINITE: r"[+-]?(?i:inf|infinity)",
    Cell.BOOLEAN: r"TRUE|FALSE|True|False|true|false",
}


class Profile(NamedTuple):
    """Of each column: the kinds of its cells, and how many are numbers and how many text."""

    kinds: np.ndarray
    numbers: np.ndarray
    texts: np.ndarray

    @staticmethod
    def of(kinds: np.ndarray) -> Profile:
        """From a matrix of cells' kinds."""
        counts = [
            np.count_nonzero(kinds & int(each), axis=0)
            for each in (NUMBER | CODE | Cell.BOOLEAN, Cell.TEXT)
        ]
        return Profile(np.bitwise_or.reduce(kinds, axis=0), *counts)

    def plus(self, other: Profile) -> Profile:
        numbers, texts = self.numbers + other.numbers, self.texts + other.texts
        return Profile(self.kinds | other.kinds, numbers, texts)

    def kinds_in(self, columns: np.ndarray | list[int]) -> Cell:
        return kinds_among(self.kinds[columns])


def tidied(cells: pa.Array, stated_decimal: str | None) -> pa.Array:
    """Without spaces around them and, once the decimal mark is certain, without thousands marks."""
    cells = pc.utf8_trim_whitespace(cells)
    if stated_decimal is None:
        return cells
    marks = f"[{'.' if stated_decimal == ',' else ','} '\u00a0\u202f]"
    pattern = rf"^[+-]?[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+([{stated_decimal}][0-9]*)?$"
    grouped = pc.match_substring_regex(cells, pattern)
    plain = pc.replace_substring_regex(cells.filter(grouped), marks, "")
    return pc.replace_with_mask(cells, grouped, plain)


def kinds_of(cells: pa.Array) -> np.ndarray:
    """Of tidied cells."""
    encoded = cells.dictionary_encode()  # counts have few distinct values
    left, kinds = encoded.dictionary, np.full(len(encoded.dictionary), Cell.TEXT, np.uint16)
    places = np.arange(len(left))
    for kind, pattern in PATTERNS.items():
        if not len(left):
            break
        fits = np.asarray(pc.match_substring_regex(left, f"^(?:{pattern})$"))
        if fits.any():
            kinds[places[fits]] = kind
            left, places = left.filter(~fits), places[~fits]
    return kinds[np.asarray(encoded.indices)]


def kinds_of_texts(texts: Sequence[str]) -> np.ndarray:
    return kinds_of(tidied(pa.array(texts, pa.string()), None))


def kinds_among(kinds: np.ndarray) -> Cell:
    return Cell(int(np.bitwise_or.reduce(kinds)))


def numbers_of(cells: pa.Array, kind: pa.DataType, present: Cell) -> pa.Array:
    """Of tidied cells that are all numbers, booleans or null, of the kinds `present`."""
    if present & Cell.BOOLEAN:
        for word, digit in (("true", "1"), ("false", "0")):
            cells = pc.replace_substring(pc.ascii_lower(cells), word, digit)
    if present & FRACTIONS[","]:
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:  # its integers take no plus sign
        return pc.ascii_ltrim(cells, "+").cast(kind)


def metadata_type(present: Cell, decimal: str) -> pa.DataType:
    """The narrowest that loses nothing."""
    if not present & ~Cell.EMPTY:
        return pa.null()
    values = present & ~ABSENT
    if values == Cell.WHOLE:
        return pa.int64()
    if values == Cell.BOOLEAN:
        return pa.bool_()
    numbers = values & ~(Cell.WHOLE | FLOAT | FRACTIONS[decimal]) == 0
    surely = values & ~(Cell.WHOLE | Cell.EXPONENT_OR_CODE)
    return pa.float64() if numbers and surely else pa.large_string()


def metadata_column(cells: pa.Array, kind: pa.DataType, stated_decimal: str | None) -> pa.Array:
    """Only an empty cell is null in text, so that NA stays a name."""
    if kind == pa.null():
        return pa.nulls(len(cells))
    if kind == pa.large_string():
        return pc.if_else(pc.equal(cells, ""), None, cells).cast(kind)
    kinds = kinds_of(cells := tidied(cells, stated_decimal))
    cells = pc.if_else(kinds & int(ABSENT) != 0, None, cells)
    return numbers_of(cells, kind, kinds_among(kinds))
