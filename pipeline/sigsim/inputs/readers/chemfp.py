"""What chemfp's formats share: `#` header lines, then a fingerprint, a tab, an id and more."""

import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError
from sigsim.inputs.options import MOST_PARTITION_ROWS, Options
from sigsim.inputs.pieces import DEFAULT_ID, Loaded, Piece
from sigsim.inputs.text.chunks import (
    Chunk,
    LineError,
    Records,
    chunk_bytes,
    filled_lines,
    mean_line_bytes,
    read_line,
    require_utf8,
    survey,
)
from sigsim.inputs.text.encoding import Text
from sigsim.runtime.devices import Device
from sigsim.table.sources import Needs
from sigsim_kernels.errors import BadRowError

CHUNK_BYTES = 1 << 26
MOST_FIELDS = 64  # the last keeps any more


class Opening(NamedTuple):
    text: Text
    settings: dict[str, str]
    end: int
    lines: int
    first_record: bytes

    def width(self, options: Options) -> int | None:
        stated, name = self.settings.get("num_bits"), self.text.file.name
        if stated is None:
            return options.width and int(options.width)
        if not re.fullmatch(r"0{0,9}[1-9][0-9]{0,19}", stated):
            raise InputError(f"{name}: num_bits must be a positive number, not {stated!r}")
        if options.width not in (None, int(stated)):
            raise InputError(f"{name} has num_bits={stated}, but the width is {options.width}")
        return int(stated)


class Syntax(NamedTuple):
    """Of a record's first field."""

    pattern: str
    fault: Callable[[str], str]  # words why a field does not match
    decode: Callable[[pa.Array], Any]
    blank: str  # stands in for a field that does not match
    length: int | None = None


class _Fingerprints(Records):
    def examine(self, data: bytes) -> tuple[int, tuple[int, str | None]]:
        """The most fields in a record, and the last id if the text ends within its line."""
        lines, _ = filled_lines(data)
        tabs = pc.max(pc.count_substring(lines, "\t")).as_py() or 0
        fields = data.rpartition(b"\n")[2].decode().split("\t")
        return len(lines), (tabs, fields[1] if fields[1:] and fields[1] else None)


def read_opening(text: Text, version: str) -> Opening:
    settings, name, lines = {}, text.file.name, 0
    with text.open() as stream:
        try:
            while (line := read_line(stream)).startswith(b"#") or (line and not line.strip()):
                require_utf8(line)
                if not line.endswith(b"\n") and line.strip():
                    raise LineError(0, "the file is cut off in its header")
                key, _, value = line[1:].decode().partition("=")
                if re.fullmatch(r"FP[SC][0-9]+", key.strip()) and key.strip() != version:
                    raise LineError(0, f"the file is {key.strip()}, but its name says {version}")
                settings[key.strip()], lines = value.strip(), lines + 1
        except LineError as fault:
            raise fault.placed(name, lines + 1) from None
        return Opening(text, settings, stream.tell() - len(line), lines, line)


def record_pieces(
    opening: Opening, syntax: Syntax, options: Options
) -> tuple[pa.Schema, list[Piece]]:
    text, start = opening.text, opening.end
    step = chunk_bytes(options, mean_line_bytes(text, start), CHUNK_BYTES, MOST_PARTITION_ROWS)
    chunks = survey(text, start, opening.lines + 1, step, _Fingerprints())
    fields = min(MOST_FIELDS, 1 + max(tabs for _, (tabs, _) in chunks))
    names = [DEFAULT_ID, *(f"field_{number}" for number in range(3, fields + 1))]
    if (last_id := chunks[-1][1][1]) is not None:
        fault = f"has no final newline, so its last id {last_id!r} may be cut off"
        warnings.warn(f"{text.file.name} {fault}", stacklevel=1)
    pieces = [Piece(partial(_load, c, syntax, names), c.origin(), c.rows) for c, _ in chunks]
    return pa.schema([(name, pa.large_string()) for name in names]), pieces


def _load(chunk: Chunk, syntax: Syntax, names: list[str], needs: Needs, device: Device) -> Loaded:
    data = chunk.read()
    lines, numbers = filled_lines(data)
    fields = pc.split_pattern(lines, "\t", max_splits=len(names))
    given, *columns = (
        pc.list_slice(fields, index, index + 1, return_fixed_size_list=True).flatten()
        for index in range(1 + len(names))
    )
    good = np.asarray(pc.match_substring_regex(given, f"^(?:{syntax.pattern})$"))
    if syntax.length is not None:
        good = good & (np.asarray(pc.binary_length(given)) == syntax.length)
    has_id = np.asarray(pc.match_substring_regex(columns[0], r"^[^\r]+$").fill_null(False))
    faults = []
    for row in np.flatnonzero(~(good & has_id)).tolist():
        reason = _fault(lines[row].as_py(), bool(good[row]), syntax)
        cut = row == len(lines) - 1 and bool(data.rpartition(b"\n")[2].strip())
        faults.append(BadRowError(row, "the file is cut off: " * cut + reason))
    given = pc.if_else(good, given, syntax.blank) if faults else given
    metadata = pa.table(dict(zip(names, columns, strict=True))).select(needs.columns)
    return Loaded(len(lines), given, metadata, syntax.decode, faults, chunk.origin(numbers))


def _fault(line: str, good_fingerprint: bool, syntax: Syntax) -> str:
    if line.startswith("#"):
        return "a header line comes after the first fingerprint"
    if "\r" in line:
        return "lines must end in LF or CRLF, not CR"
    if not good_fingerprint:
        return syntax.fault(line.partition("\t")[0])
    return "the fingerprint is not followed by a tab and an id"
