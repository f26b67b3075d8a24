"""Check a matrix's values and hold them, dense or sparse as given, in the narrowest types."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sigsim_kernels.arrays import Array, backend, first_true, module_of, on_gpu, running_starts
from sigsim_kernels.blocks import (
    BitBlock,
    Block,
    Csr,
    CsrBlock,
    DenseBlock,
    ValueRange,
    WindowBlock,
    column_type,
    pack,
    packed_bytes,
)
from sigsim_kernels.errors import BadRowError

ALWAYS_PACKED_WIDTH = 8192  # up to here, speed is worth more than CSR's smaller size
CSR_BYTES_AN_ENTRY = 5


def encode(matrix: Array | Csr) -> Block:
    """The block for a dense or CSR matrix, on the matrix's device. Zeros and ones are packed."""
    values = matrix.values if isinstance(matrix, Csr) else matrix
    span = _value_range(values)
    if not math.isfinite(span.lowest) or not math.isfinite(span.highest):
        _refuse_first(matrix, lambda cells: ~module_of(cells).isfinite(cells), "is not finite")
    if isinstance(matrix, Csr):
        return _encode_sparse(matrix, span)
    if span.binary:
        return BitBlock.from_words(pack(matrix), matrix.shape[1])
    return DenseBlock(_narrowed(matrix, span), span)


def encode_packed(words: Array, width: int) -> BitBlock:
    """The block for rows of integers whose bits, least significant first, are the signature."""
    xp = module_of(words)
    rows, given = len(words), words.shape[1] * words.dtype.itemsize
    if given * 8 == width and given == packed_bytes(width):
        return BitBlock.from_words(xp.ascontiguousarray(words).view(np.uint32), width)
    octets = xp.ascontiguousarray(words).view(np.uint8).reshape(rows, given)
    spare = octets[:, width // 8 :].copy()
    spare[:, :1] >>= width % 8
    if (row := first_true(spare.any(axis=1))) is not None:
        raise BadRowError(row, f"a bit is set beyond the width of {width}")
    used = -(-width // 8)
    padded = xp.zeros((rows, packed_bytes(width)), np.uint8)
    padded[:, :used] = octets[:, :used]
    return BitBlock.from_words(padded.view(np.uint32), width)


def encode_windows(samples: Array, width: int, step: int) -> WindowBlock:
    """For finite samples."""
    span = _value_range(samples)
    return WindowBlock(_narrowed(samples, span), width, step, span)


def refuse_negative(block: Block, objection: str) -> None:
    if isinstance(block, BitBlock) or block.span.lowest >= 0:
        return
    if isinstance(block, WindowBlock):
        for fault in negative_rows(block, objection):
            raise fault
    else:
        matrix = block.matrix if isinstance(block, CsrBlock) else block.values
        _refuse_first(matrix, lambda cells: cells < 0, f"is negative, which {objection}")


def negative_rows(block: Block, objection: str) -> Iterator[BadRowError]:
    """What `refuse_negative` would say of each row."""
    if block.span.lowest >= 0:
        return
    if isinstance(block := block.moved(gpu=False), WindowBlock):
        rows, places = block.holding(block.samples < 0)
        found = rows, block.samples[places], places - block.first_samples(rows)
    else:
        matrix = block.to_csr()
        entries = np.flatnonzero(matrix.values < 0)
        rows, firsts = np.unique(matrix.entry_rows()[entries], return_index=True)
        found = rows, matrix.values[entries[firsts]], matrix.columns[entries[firsts]]
    for row, value, column in zip(*(each.tolist() for each in found), strict=True):
        yield BadRowError(row, f"the value {value} is negative, which {objection}", column)


def without_negatives(block: Block) -> Block:
    """Once the rows that held any are gone, the range of values is still that of all the rows."""
    if isinstance(block, WindowBlock):
        samples = module_of(block.samples).where(block.samples < 0, 0, block.samples)
        return replace(encode_windows(samples, block.width, block.step), firsts=block.firsts)
    return encode(block.values if isinstance(block, DenseBlock) else block.to_csr())


def concatenate(blocks: Sequence[Block]) -> Block:
    """One host block with the rows of several."""
    if len(blocks) == 1:
        return blocks[0]
    width = blocks[0].width
    words = [block.words_in_row_order() for block in blocks if isinstance(block, BitBlock)]
    if len(words) == len(blocks):
        return BitBlock.from_words(np.concatenate(words), width)
    if not any(isinstance(block, CsrBlock) for block in blocks):
        return encode(np.concatenate([block.to_dense() for block in blocks]))
    values, columns, starts, _ = zip(*(block.to_csr() for block in blocks), strict=True)
    lengths = np.concatenate([np.diff(each) for each in starts])
    joined = Csr(np.concatenate(values), np.concatenate(columns), running_starts(lengths), width)
    return encode(joined)


def _value_range(values: Array) -> ValueRange:
    if values.size == 0 or values.dtype == bool:
        return BitBlock.span
    if on_gpu(values):
        return backend(values, "rows").survey(values)[0]
    whole = values.dtype.kind != "f" or bool((np.floor(values) == values).all())
    return ValueRange(float(values.min()), float(values.max()), whole)


def _narrowed(values: Array, span: ValueRange) -> Array:
    dtype = values.dtype
    if span.whole and span.lowest >= 0 and span.highest < 2**32:
        dtype = min(np.min_scalar_type(int(span.highest)), dtype, key=lambda d: d.itemsize)
    if dtype == np.float16:
        dtype = np.dtype(np.float32)
    return module_of(values).ascontiguousarray(values, dtype=dtype)


def _encode_sparse(matrix: Csr, span: ValueRange) -> Block:
    values, columns, starts, width = matrix
    xp = module_of(values)
    packed_size = matrix.rows * packed_bytes(width)
    if span.binary and (
        width <= ALWAYS_PACKED_WIDTH or packed_size <= CSR_BYTES_AN_ENTRY * len(values)
    ):
        row_words = packed_bytes(width) // 4
        words = xp.zeros(matrix.rows * row_words, np.uint32)
        columns = columns.astype(np.int64)
        bits = values.astype(np.uint32) << (columns % 32).astype(np.uint32)
        xp.add.at(words, matrix.entry_rows() * row_words + columns // 32, bits)
        return BitBlock.from_words(words.reshape(matrix.rows, row_words), width)
    bound = width if width <= 2**32 or not len(columns) else max(2**32, int(columns.max()) + 1)
    columns = xp.ascontiguousarray(columns, dtype=column_type(bound))
    starts = xp.ascontiguousarray(starts, dtype=np.int64)
    return CsrBlock(
        Csr(_narrowed(values, span), columns, starts, width), span, matrix.longest_row()
    )


def _refuse_first(matrix: Array | Csr, is_bad: Callable[[Array], Array], reason: str) -> None:
    values = matrix.values if isinstance(matrix, Csr) else matrix.ravel()
    index = first_true(is_bad(values))
    if index is None:
        return
    if isinstance(matrix, Csr):
        row, column = matrix.row_of(index), int(matrix.columns[index])
    else:
        row, column = divmod(index, matrix.shape[1])
    raise BadRowError(row, f"the value {values[index].item()} {reason}", column)
