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
from sigsim_kernels.arrays import running_starts

READ_BYTES = 1 << 20
SLAB_BYTES = 1 << 22
STEP = np.uint64(0x9E3779B97F4A7C15)


def file_digest(file: File | None, selection: Sequence[str]) -> str | None:
    """None unless the file is still the one that was opened."""
    if file is None or file.suffix == LIBRARY_SUFFIX:
        return None
    digest = xxhash.xxh3_128(json.dumps(selection).encode())
    try:
        with file.open_raw() as stream:
            while block := stream.read(READ_BYTES):
                digest.update(block)
        return digest.hexdigest() if file.current_stamp() == file.stamp else None
    except InputError:  # a persisted table outlives its file
        return None


def rows_sum(table: pa.Table) -> int:
    """The sum of the rows' hashes, which is the same however they are partitioned."""
    step, total = max(1, table.num_rows * SLAB_BYTES // max(1, table.nbytes)), 0
    for batch in table.to_batches(step):
        hashes = np.zeros(batch.num_rows, np.uint64)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            salt = np.uint64(xxhash.xxh3_64_intdigest(name.encode()))
            hashes += _mixed(_hashes(column) + salt) * np.asarray(column.is_valid())
        total += int(_mixed(hashes).sum())
    return total


def rows_digest(sums: Sequence[int], rows: int, features: Sequence[str] | None) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps([sum(sums) % 2**64, rows, features]).encode())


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
    if types.is_integer(kind) or types.is_boolean(kind):
        return _mixed(np.asarray(column).astype(np.uint64))
    if types.is_floating(kind):
        return _mixed(np.asarray(column).astype(np.float64).view(np.uint64))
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
    sums = np.append(np.uint64(0), np.cumsum(_mixed(words + places * STEP), dtype=np.uint64))
    return _mixed(np.diff(sums[starts]))
