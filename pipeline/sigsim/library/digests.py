"""Recognise a source that a library holds already: by its file's bytes, or else by its rows.

Libraries keep these digests, so a change here would let an old source in a second time.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sigsim.errors import InputError
from sigsim.inputs.files import LIBRARY_SUFFIX, File
from sigsim.inputs.options import row_ranges
from sigsim_kernels.arrays import run_sums, running_starts
from sigsim_kernels.blocks import Block, subset

READ_BYTES = 1 << 20
SLAB_BYTES = 1 << 20  # so that the temporaries stay in a core's cache
STEP = np.uint64(0x9E3779B97F4A7C15)


def file_digest(file: File | None, selection: Sequence[str] | None) -> str | None:
    """None unless the file is still the one that was opened, and `selection` tells its rows."""
    if file is None or selection is None or file.suffix == LIBRARY_SUFFIX:
        return None
    digest = xxhash.xxh3_128(json.dumps(selection).encode())
    try:
        with file.open_raw() as stream:
            while block := stream.read(READ_BYTES):
                digest.update(block)
        return digest.hexdigest() if file.current_stamp() == file.stamp else None
    except InputError:  # a persisted table outlives its file
        return None


def rows_sum(block: Block, bits: pa.Array | None, metadata: pa.Table) -> int:
    """The sum of the rows' hashes, in the library's own features and columns.

    It does not depend on the partitions, nor on zeros, nulls or wider types that come later.
    """
    size = metadata.nbytes + sum(array.nbytes for array in block.arrays)
    words = None if bits is None else _padded_words(bits)
    total = 0
    for start, stop in row_ranges(block.rows, max(1, block.rows * SLAB_BYTES // max(1, size))):
        if words is None:
            rows = subset(block, np.arange(start, stop)).to_csr()
            cells = _mixed(_number_words(rows.values) + _mixed(rows.columns.astype(np.uint64)))
            hashes = _run_sums(cells * (rows.values != 0), rows.starts)
        else:
            salts = _mixed(np.arange(words.shape[1], dtype=np.uint64))
            hashes = (_mixed(words[start:stop] + salts) * (words[start:stop] != 0)).sum(axis=1)
        for name, whole in zip(metadata.column_names, metadata.columns, strict=True):
            column = whole[start:stop].combine_chunks()
            salt = np.uint64(xxhash.xxh3_64_intdigest(name.encode()))
            hashes += _mixed(_hashes(column) + salt) * np.asarray(column.is_valid())
        total += int(_mixed(hashes).sum())
    return total


def rows_digest(sums: Sequence[int], rows: int) -> str:
    return f"{sum(sums) % 2**64:016x}-{rows}"


def _padded_words(bits: pa.Array) -> np.ndarray:
    size = bits.type.byte_width
    octets = np.frombuffer(bits.buffers()[1], np.uint8).reshape(len(bits), size)
    return (np.pad(octets, [(0, 0), (0, -size % 8)]) if size % 8 else octets).view("<u8")


def _number_words(numbers: np.ndarray) -> np.ndarray:
    """The same for 2 and 2.0."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.uint64)
    floats = numbers.astype(np.float64)
    whole = (floats == np.floor(floats)) & (abs(floats) < 2**63)
    words = floats.view(np.uint64)
    words[whole] = floats[whole].astype(np.int64).view(np.uint64)
    return words


def _mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    words = words + STEP
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def _hashes(column: pa.Array) -> np.ndarray:
    """One for each value; 0 for a null."""
    kind, types = column.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _hashes(column.storage)
    if types.is_dictionary(kind):
        return _hashes(column.dictionary_decode())
    if column.null_count or not len(column):
        hashes, valid = np.zeros(len(column), np.uint64), np.asarray(column.is_valid())
        hashes[valid] = _hashes(column.drop_null()) if valid.any() else 0
        return hashes
    if types.is_map(kind):
        return _hashes(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if types.is_struct(kind):
        fields = np.column_stack([_hashes(field) for field in column.flatten()])
        return _of_runs(fields.ravel(), np.full(len(column), kind.num_fields))
    if types.is_nested(kind):
        return _of_runs(_hashes(column.flatten()), np.asarray(pc.list_value_length(column)))
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_floating(kind):
        return _mixed(_number_words(np.asarray(column)))
    return _of_runs(*_words(column))


def _words(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Of text, bytes, times or decimals; and how many each value has."""
    if pa.types.is_primitive(column.type) or isinstance(column.type, pa.FixedSizeBinaryType):
        size = column.type.byte_width
        octets = np.frombuffer(column.buffers()[1], np.uint8)[column.offset * size :]
        words = octets[: len(column) * size].view("<u8" if size % 8 == 0 else np.uint8)
        return words, np.full(len(column), len(words) // len(column))
    column = column.cast(pa.large_binary())
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
    return np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], np.diff(starts)


def _of_runs(words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    starts = running_starts(lengths)
    places = (np.arange(len(words)) - np.repeat(starts[:-1], lengths)).astype(np.uint64)
    return _mixed(_run_sums(_mixed(words + places * STEP), starts))


def _run_sums(words: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return run_sums(words.view(np.int64), starts).view(np.uint64)  # wrapping around alike
