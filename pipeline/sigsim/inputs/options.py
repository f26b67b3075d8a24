"""How the user asks for input to be read."""

from dataclasses import dataclass

import numpy as np

from sigsim.errors import InputError, require_choice, require_count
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

    def __post_init__(self) -> None:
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
