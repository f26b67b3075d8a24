"""What every reader returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.table.partition import Origin
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.arrays import Array
from sigsim_kernels.blocks import Csr
from sigsim_kernels.errors import BadRowError

DEFAULT_ID = "id"


class Loaded(NamedTuple):
    rows: int
    signatures: Any  # a matrix, windows, or what `decode` takes; None if not asked for
    metadata: pa.Table
    decode: Callable[[Any], Array | Csr] | None = None  # any subset of the rows; or `BadRowError`
    faults: Sequence[BadRowError] = ()  # already found; their rows may hold anything
    origin: Origin | None = None  # if it now knows more than the piece's, such as line numbers


class Piece(NamedTuple):
    """`load(needs, device, *dependencies)` runs on a worker. It raises what cannot be skipped."""

    load: Callable[..., Loaded]
    origin: Origin
    rows: int | None = None  # must be known if there is no id column
    dependencies: tuple[Delayed, ...] = ()


class Contents(NamedTuple):
    """One file, frame, array or library."""

    name: str
    space: FeatureSpace
    dtype: np.dtype  # of the values; uint8 for packed bits
    form: Form
    schema: pa.Schema  # the id, if any, and the metadata
    id: str | None
    pieces: Sequence[Piece]
    packed: bool = False  # the pieces give words of bits
    molecules: bool = False  # so that they could get another fingerprint
    on_host: bool = False  # the pieces are in the host's memory
    step: int | None = None  # between the windows of a record, whose ids are their first samples
    notes: tuple[str, ...] = ()  # what the reader decided, for the user to check
    # A library remembers these of the table that was written:
    declared_packed: bool = False
    normalized: bool = False
    positions: int | None = None  # if its ids were positions, how many are used
    sources: frozenset[str] = frozenset()  # the digests of all that it holds
