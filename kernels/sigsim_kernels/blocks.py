"""The layouts in which rows are scored: packed bits, dense values, windows, and CSR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from sigsim_kernels.arrays import (
    Array,
    is_nonzero,
    module_of,
    run_of,
    run_of_each,
    running_starts,
    sliding,
    to_device,
    to_host,
)

CHUNK_BYTES = 16  # packed rows are padded to the width of one GPU load
CHUNK_WORDS = CHUNK_BYTES // 4
HASHED_WIDTH = 1 << 64  # of rows whose columns are any 64-bit numbers
UNFOLDED_WIDTH = 2**31 - 1  # a matrix this wide can only have hashed ids for columns
SLAB_CELLS = 1 << 26  # bounds temporaries; cupy.packbits also counts cells in 32 bits


class ValueRange(NamedTuple):
    """Bounds on a block's values, and whether all of them are whole numbers."""

    lowest: float
    highest: float
    whole: bool

    @property
    def magnitude(self) -> float:
        return max(-self.lowest, self.highest)

    @property
    def binary(self) -> bool:
        return self.whole and self.lowest >= 0 and self.highest <= 1


class Csr(NamedTuple):
    """Sparse rows with ascending, distinct columns. CuPy's own class cannot hold integers."""

    values: Array
    columns: Array
    starts: Array
    width: int

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def entry_rows(self) -> Array:
        return run_of_each(self.starts, len(self.values))

    def row_of(self, entry: int) -> int:
        return run_of(self.starts, entry)

    def longest_row(self) -> int:
        return int(module_of(self.starts).diff(self.starts).max()) if self.rows else 0

    def moved(self, *, gpu: bool) -> Csr:
        values, columns, starts = (to_device(array, gpu=gpu) for array in self[:3])
        return Csr(values, columns, starts, self.width)

    def sliced(self, start: int, stop: int) -> Csr:
        starts = self.starts[start : stop + 1].astype(np.int64)
        entries = slice(int(starts[0]), int(starts[-1]))
        return Csr(self.values[entries], self.columns[entries], starts - starts[0], self.width)

    def take(self, rows: Array) -> Csr:
        values, columns, starts, width = self
        xp = module_of(values)
        rows = xp.asarray(rows)
        new_starts = running_starts(starts[rows + 1] - starts[rows])
        count = int(new_starts[-1])
        shifts = starts[rows] - new_starts[:-1]
        entries = xp.arange(count) + shifts[run_of_each(new_starts, count)]
        return Csr(values[entries], columns[entries], new_starts, width)


def slabs(rows: int, width: int) -> Iterator[slice]:
    step = max(1, SLAB_CELLS // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def column_type(bound: int) -> np.dtype:
    """For columns below the bound. Unsigned, so mind that uint64 and int64 promote to float64."""
    return np.promote_types(np.uint16, np.min_scalar_type(max(0, bound - 1)))


def packed_bytes(width: int) -> int:
    return -(-width // (8 * CHUNK_BYTES)) * CHUNK_BYTES


def pack(matrix: Array) -> Array:
    """Padded rows of 32-bit words, with a bit set for each cell that is not zero."""
    xp = module_of(matrix)
    rows, width = matrix.shape
    row_bytes = packed_bytes(width)
    packed = xp.empty((rows, row_bytes), np.uint8)
    for slab in slabs(rows, width):
        cells = xp.zeros((slab.stop - slab.start, 8 * row_bytes), bool)
        cells[:, :width] = is_nonzero(matrix[slab])
        packed[slab] = xp.packbits(cells.ravel(), bitorder="little").reshape(-1, row_bytes)
    return packed.view(np.uint32)


def bit_counts(words: Array) -> Array:
    return module_of(words).bitwise_count(words.view(np.uint64)).sum(axis=1, dtype=np.int32)


def _owned(array: Array) -> Array:
    return array if array.base is None else array.copy()


@dataclass(frozen=True, eq=False)
class BitBlock:
    """Packed rows, stably sorted by their totals so that one cut-off serves a whole tile."""

    words: Array
    totals: Array
    order: Array  # the row number of each stored row
    width: int
    largest_total: int
    span: ClassVar[ValueRange] = ValueRange(0, 1, True)

    @classmethod
    def from_words(cls, words: Array, width: int) -> BitBlock:
        return cls.by_total(words, bit_counts(words), width)

    @classmethod
    def by_total(cls, words: Array, totals: Array, width: int) -> BitBlock:
        largest_total = int(totals.max()) if len(totals) else 0
        # NumPy sorts 16-bit keys in linear time.
        keys = totals.astype(np.uint16) if largest_total < 1 << 16 else totals
        order = module_of(words).argsort(keys, kind="stable").astype(np.int32)
        return cls(words.take(order, axis=0), totals[order], order, width, largest_total)

    @property
    def rows(self) -> int:
        return len(self.words)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.words, self.totals, self.order

    @property
    def most_entries(self) -> int:
        return self.largest_total

    def words_in_row_order(self) -> Array:
        words = module_of(self.words).empty_like(self.words)
        words[self.order] = self.words
        return words

    def moved(self, *, gpu: bool) -> BitBlock:
        words, totals, order = (to_device(array, gpu=gpu) for array in self.arrays)
        return replace(self, words=words, totals=totals, order=order)

    def detached(self) -> BitBlock:
        return self  # sorting made a copy

    def take(self, rows: Array) -> BitBlock:
        xp = module_of(self.words)
        stored_at = xp.empty_like(self.order)
        stored_at[self.order] = xp.arange(self.rows, dtype=np.int32)
        taken = stored_at[xp.asarray(rows)]
        return self.by_total(self.words.take(taken, axis=0), self.totals[taken], self.width)

    def to_dense(self) -> Array:
        cells = module_of(self.words).empty((self.rows, self.width), np.uint8)
        for slab, bits in self._unpacked_slabs():
            cells[slab] = bits
        return cells

    def to_csr(self) -> Csr:
        xp = module_of(self.words)
        lengths = xp.empty_like(self.totals)
        lengths[self.order] = self.totals
        starts = running_starts(lengths)
        columns = xp.empty(int(starts[-1]), column_type(self.width))
        for slab, bits in self._unpacked_slabs():
            entries = slice(int(starts[slab.start]), int(starts[slab.stop]))
            columns[entries] = xp.flatnonzero(bits.view(bool)) % self.width
        return Csr(xp.ones(len(columns), np.uint8), columns, starts, self.width)

    def _unpacked_slabs(self) -> Iterator[tuple[slice, Array]]:
        packed = self.words_in_row_order().view(np.uint8)
        for slab in slabs(self.rows, self.width):
            bits = module_of(packed).unpackbits(packed[slab].ravel(), bitorder="little")
            yield slab, bits.reshape(-1, 8 * packed.shape[1])[:, : self.width]

    def describe(self) -> str:
        return "bits"


@dataclass(frozen=True, eq=False)
class DenseBlock:
    values: Array
    span: ValueRange

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (self.values,)

    @property
    def most_entries(self) -> int:
        return self.width

    def moved(self, *, gpu: bool) -> DenseBlock:
        return DenseBlock(to_device(self.values, gpu=gpu), self.span)

    def detached(self) -> DenseBlock:
        return DenseBlock(_owned(self.values), self.span)

    def take(self, rows: Array) -> DenseBlock:
        return DenseBlock(self.values.take(module_of(self.values).asarray(rows), axis=0), self.span)

    def to_dense(self) -> Array:
        return self.values

    def to_csr(self) -> Csr:
        xp, parts = module_of(self.values), []
        for slab in list(slabs(self.rows, self.width)) or [slice(0)]:
            cells = self.values[slab]
            places = xp.flatnonzero(is_nonzero(cells))
            lengths = xp.diff(xp.searchsorted(places, xp.arange(len(cells) + 1) * self.width))
            columns = (places % self.width).astype(column_type(self.width))
            parts.append((cells.ravel()[places], columns, lengths))
        values, columns, lengths = map(xp.concatenate, zip(*parts, strict=True))
        return Csr(values, columns, running_starts(lengths), self.width)

    def describe(self) -> str:
        return f"dense {self.values.dtype}"


@dataclass(frozen=True, eq=False)
class WindowBlock:
    """Rows that overlap in one run of samples."""

    samples: Array
    width: int
    step: int
    span: ValueRange
    firsts: Array | None = None  # each row's first sample, once some windows are left out

    @property
    def rows(self) -> int:
        if self.firsts is not None:
            return len(self.firsts)
        return window_count(len(self.samples), self.width, self.step)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (self.samples,) if self.firsts is None else (self.samples, self.firsts)

    @property
    def most_entries(self) -> int:
        return self.width

    def moved(self, *, gpu: bool) -> WindowBlock:
        firsts = None if self.firsts is None else to_device(self.firsts, gpu=gpu)
        return replace(self, samples=to_device(self.samples, gpu=gpu), firsts=firsts)

    def detached(self) -> WindowBlock:
        return replace(self, samples=_owned(self.samples))

    def take(self, rows: Array) -> WindowBlock:
        return replace(self, firsts=self.first_samples(rows))

    def first_samples(self, rows: Array) -> Array:
        rows = module_of(self.samples).asarray(rows, np.int64)
        return rows * self.step if self.firsts is None else self.firsts[rows]

    def holding(self, marked: Array) -> tuple[np.ndarray, np.ndarray]:
        """The rows that hold a marked sample, and the first that each holds; on the host."""
        firsts = to_host(self.first_samples(np.arange(self.rows)))
        places = np.flatnonzero(to_host(marked))
        nearest = np.append(places, len(marked))[places.searchsorted(firsts)]
        rows = np.flatnonzero(nearest < firsts + self.width)
        return rows, nearest[rows]

    def cells(self, rows: slice) -> Array:
        """A view, unless some windows are left out."""
        every = sliding(self.samples, self.width)
        return every[:: self.step][rows] if self.firsts is None else every[self.firsts[rows]]

    def to_dense(self) -> Array:
        return module_of(self.samples).ascontiguousarray(self.cells(slice(None)))

    def to_csr(self) -> Csr:
        return DenseBlock(self.to_dense(), self.span).to_csr()

    def describe(self) -> str:
        return f"windows of {self.samples.dtype}"


def window_count(samples: int, width: int, step: int) -> int:
    return max(0, (samples - width) // step + 1)


@dataclass(frozen=True, eq=False)
class CsrBlock:
    matrix: Csr
    span: ValueRange
    most_entries: int  # no row stores more

    @property
    def rows(self) -> int:
        return self.matrix.rows

    @property
    def width(self) -> int:
        return self.matrix.width

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.matrix[:3]

    def moved(self, *, gpu: bool) -> CsrBlock:
        return replace(self, matrix=self.matrix.moved(gpu=gpu))

    def detached(self) -> CsrBlock:
        values, columns, starts = map(_owned, self.matrix[:3])
        return replace(self, matrix=Csr(values, columns, starts, self.width))

    def take(self, rows: Array) -> CsrBlock:
        return replace(self, matrix=self.matrix.take(rows))

    def to_dense(self) -> Array:
        values = self.matrix.values
        cells = module_of(values).zeros((self.rows, self.width), values.dtype)
        cells[self.matrix.entry_rows(), self.matrix.columns] = values
        return cells

    def to_csr(self) -> Csr:
        return self.matrix

    def describe(self) -> str:
        return f"CSR {self.matrix.values.dtype}"


@dataclass(frozen=True, eq=False)
class CountBlock(CsrBlock):
    """Small counts, with bits that bound what two rows share. See levels.py."""

    levels: BitBlock  # its totals are those of the counts

    @property
    def arrays(self) -> tuple[Array, ...]:
        return *self.matrix[:3], *self.levels.arrays

    def moved(self, *, gpu: bool) -> CountBlock:
        return replace(self, matrix=self.matrix.moved(gpu=gpu), levels=self.levels.moved(gpu=gpu))

    def take(self, rows: Array) -> CsrBlock:
        return CountBlock(
            super().take(rows).matrix, self.span, self.most_entries, self.levels.take(rows)
        )

    def describe(self) -> str:
        return f"{super().describe()} with a {self.levels.width}-bit filter"


Block: TypeAlias = BitBlock | DenseBlock | WindowBlock | CsrBlock


def subset(block: Block, rows: np.ndarray) -> Block:
    """Rows in ascending order, to serve as queries: without a filter, and a view where possible."""
    if isinstance(block, WindowBlock):
        return DenseBlock(block.take(rows).to_dense(), block.span)
    if isinstance(block, CountBlock):
        block = CsrBlock(block.matrix, block.span, block.most_entries)
    if len(rows) == block.rows:
        return block
    if isinstance(block, BitBlock) or not len(rows) or rows[-1] - rows[0] >= len(rows):
        return block.take(rows)
    start, stop = int(rows[0]), int(rows[-1]) + 1
    if isinstance(block, DenseBlock):
        return DenseBlock(block.values[start:stop], block.span)
    return replace(block, matrix=block.matrix.sliced(start, stop))
