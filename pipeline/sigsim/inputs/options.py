"""How the user asks for input to be read."""

import codecs
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigsim.errors import InputError, require_choice, require_count, require_flag
from sigsim.inputs.fingerprints import LARGEST_RADIUS, TYPES
from sigsim.table.table import Library
from sigsim_kernels.blocks import HASHED_WIDTH, packed_bytes

KINDS = ("dense", "packed", "hashed")
PARTITION_BYTES = 1 << 28
MOST_PARTITION_ROWS = 1 << 21


@dataclass(frozen=True)
class Options:
    signature: tuple[str, ...] = ()
    id: str | None = None
    kind: str | None = None
    width: int | None = None
    partition_rows: int | None = None
    counts: str | None = None
    smiles: str | None = None
    fingerprint: str | None = None
    radius: int | None = None
    ksize: int | None = None
    transpose: bool = False
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    step: int | None = None
    on_error: str = "fail"
    library: Library | None = None  # that the input is to be searched in, or appended to
    known_columns: tuple[Any, ...] = ()  # Arrow fields that settle names and types among text files

    def __post_init__(self) -> None:
        for option in ("id", "counts", "smiles", "sheet"):  # a frame's labels may be numbers
            if (name := getattr(self, option)) is not None:
                object.__setattr__(self, option, str(name))
        if self.kind is not None:
            require_choice("kind", self.kind, KINDS)
        if self.counts is not None:
            if self.kind not in (None, "hashed"):
                raise InputError(f"counts go with the kind 'hashed', not {self.kind!r}")
            object.__setattr__(self, "kind", "hashed")
        require_count("width", self.width)
        require_count("partition_rows", self.partition_rows)
        if self.width is not None and self.width > HASHED_WIDTH:
            raise InputError(f"width must be at most 2**64, not {self.width}")
        require_choice("on_error", self.on_error, ("fail", "skip"))
        require_count("step", self.step)
        require_count("ksize", self.ksize)
        self._check_molecules()
        self._check_text()

    def _check_molecules(self) -> None:
        if self.smiles is not None and (self.signature or self.kind):
            raise InputError("smiles gives the signature, so it takes no signature, counts or kind")
        if self.fingerprint is not None:
            require_choice("fingerprint", self.fingerprint, TYPES)
        require_count("radius", self.radius, least=0)
        if self.radius is not None:
            if self.radius > LARGEST_RADIUS:
                raise InputError(f"radius must be at most {LARGEST_RADIUS}, not {self.radius}")
            object.__setattr__(self, "radius", int(self.radius))

    def _check_text(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))
        require_flag("transpose", self.transpose)
        if self.header is not None:
            require_flag("header", self.header)
            object.__setattr__(self, "header", bool(self.header))
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError, UnicodeError):
                wanted = "a text encoding such as 'utf-8' or 'cp1252'"
                raise InputError(f"encoding must be {wanted}, not {self.encoding!r}") from None

    @property
    def skipping(self) -> bool:
        return self.on_error == "skip"

    @property
    def hashed_width(self) -> int:
        return int(self.width or HASHED_WIDTH)

    def rows_a_partition(self, row_bytes: float) -> int:
        fitting = int(PARTITION_BYTES / max(1, row_bytes))
        return int(self.partition_rows or max(1, min(MOST_PARTITION_ROWS, fitting)))

    def width_of(self, cells: int, dtype: np.dtype, source: str, *, packed: bool) -> int:
        """The signatures' width, given how many values of which type a row is stored in."""
        if dtype.kind not in ("iu" if packed else "biuf") or dtype.itemsize > 8:
            wanted = "integers or bytes, to be packed bits" if packed else "real numbers"
            raise InputError(f"{source}: signatures must be {wanted}, not {dtype}")
        if cells == 0:
            raise InputError(f"{source}, row 0: the signature has no values")
        if not packed:
            if self.width not in (None, cells):
                message = f"the signature has {cells} values, but the width is {self.width}"
                raise InputError(f"{source}, row 0: {message}")
            return cells
        stored = cells * dtype.itemsize
        width = int(self.width or 8 * stored)
        if not width <= 8 * stored <= 8 * packed_bytes(width):
            message = f"the signature has {8 * stored} bits, but the width is {width}"
            raise InputError(f"{source}, row 0: {message}")
        return width


def row_ranges(rows: int, step: int) -> list[tuple[int, int]]:
    """At least one, so that an empty table still has a partition."""
    return [(start, min(start + step, rows)) for start in range(0, max(1, rows), step)]
