"""Cut text into chunks of whole records, and look each over on a worker.

A chunk is taken to begin at the first line in its range of bytes. Where the chunk before it turns
out to end later, as inside a quoted cell, it is cut again from there.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sigsim.errors import InputError
from sigsim.inputs import limits
from sigsim.inputs.options import Options
from sigsim.inputs.text.encoding import NotUtf8Error, Text
from sigsim.runtime.tasks import call_all
from sigsim.table.partition import Origin

SAMPLE_BYTES = 1 << 20
FEWEST_HEAD_LINES, HEAD_LINES = 6, 200
MOST_BLANK_LINES = 1 << 21  # Excel may write a million
FIRST_WAVE, WAVE_GROWTH = 16, 4  # in chunks
BLANK = b" \t\r\n\f\v"


class LineError(Exception):
    """A fault that spoils more than one row. `line` counts from 0 within a chunk."""

    def __init__(self, line: int, reason: str | None) -> None:
        super().__init__(line, reason)
        self.line, self.reason = line, reason  # no reason: it is not UTF-8

    def placed(self, name: str, first_line: int) -> InputError:
        place = f"{name}, line {first_line + self.line}"
        return InputError(f"{place}: {self.reason}") if self.reason else NotUtf8Error(place)


class Records:
    """How a format's records are told apart. Here, each is a line."""

    last_line: bytes | None = None  # that closes each record

    def rest(self, data: bytes, stream: IO[bytes]) -> bytes:
        """What is missing of the last record in `data`."""
        return b""

    def examine(self, data: bytes) -> tuple[int, Any]:
        """The number of records, and whatever else the reader needs to know beforehand."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Lines(Origin):
    """Rows that begin on known lines."""

    first_line: int = 1
    offsets: np.ndarray | None = None  # from the first line; None if a row is a line
    unit: str = "line"

    def describe(self, row: int) -> str:
        return f"{self.source}, {self.line_of(row)} (row {self.first_row + row})"

    def line_of(self, row: int) -> str:
        offset = row if self.offsets is None else int(self.offsets[row])
        return f"{self.unit} {self.first_line + offset}"


class Chunk(NamedTuple):
    text: Text
    start: int
    stop: int
    first_line: int
    first_row: int
    rows: int
    digest: int

    def read(self) -> bytes:
        with self.text.open() as stream:
            stream.seek(self.start)
            data = stream.read(self.stop - self.start)
        if xxhash.xxh3_64_intdigest(data) != self.digest:
            raise self.text.file.changed()
        return data

    def origin(self, offsets: np.ndarray | None = None) -> Lines:
        if offsets is not None and (not len(offsets) or offsets[-1] == len(offsets) - 1):
            offsets = None
        return Lines(self.text.file.name, self.first_row, self.first_line, offsets)


class _Cut(NamedTuple):
    start: int
    stop: int = 0
    lines: int = 0
    rows: int = 0
    digest: int = 0
    findings: Any = None
    fault: LineError | None = None


def read_head(text: Text) -> tuple[int, list[str]]:
    """Where the text starts, and its first lines. Blank ones do not count."""
    lines, filled, size = list[str](), 0, 0
    with text.open() as stream:
        start = stream.tell()
        try:
            while filled < FEWEST_HEAD_LINES or (filled < HEAD_LINES and size < SAMPLE_BYTES):
                if not (line := read_line(stream)):
                    break
                if len(lines) >= MOST_BLANK_LINES + filled:
                    raise LineError(0, f"over {MOST_BLANK_LINES:,} of the first lines are blank")
                require_utf8(line)
                lines += [each.decode() for each in line.splitlines(keepends=True)]
                filled, size = filled + bool(line.strip(BLANK + b",;")), size + len(line)
        except LineError as fault:
            raise fault.placed(text.file.name, len(lines) + 1) from None
    return start, lines


def survey(
    text: Text, start: int, first_line: int, step: int, records: Records
) -> list[tuple[Chunk, Any]]:
    """The chunks from `start` on, with the findings of `records.examine`; at least one."""
    chunks, rows = list[tuple[Chunk, Any]](), 0
    for limit, cut in _guesses(text, start, step, records):
        if chunks and start >= limit:
            continue
        if cut.start != start:
            cut = _cut(text, records, start, limit, True)
        if cut.fault:
            raise cut.fault.placed(text.file.name, first_line)
        chunk = Chunk(text, start, cut.stop, first_line, rows, cut.rows, cut.digest)
        chunks.append((chunk, cut.findings))
        start, first_line, rows = cut.stop, first_line + cut.lines, rows + cut.rows
    return chunks


def _guesses(text: Text, start: int, step: int, records: Records) -> Iterator[tuple[int, _Cut]]:
    """With the limit of each. In ever larger waves, so that an early fault is soon found."""
    first, wave, more = start, FIRST_WAVE, True
    while more:
        with text.open() as stream:
            stop = stream.seek(first + wave * step)
            if not (more := bool(stream.read(1))):
                stop = stream.seek(0, io.SEEK_END)
        spans = [(b, min(b + step, stop)) for b in range(first, max(stop, first + 1), step)]
        cuts = [partial(_cut, text, records, begin, end, begin == start) for begin, end in spans]
        found = call_all("survey", cuts)
        yield from zip((limit for _, limit in spans), found, strict=True)
        first, wave = stop, wave * WAVE_GROWTH


def chunk_bytes(options: Options, record_bytes: float, most_bytes: int, most_rows: int) -> int:
    """For records of about this size."""
    if options.partition_rows:
        most_bytes, most_rows = limits.LONGEST_RECORD, int(options.partition_rows)
    return max(1, int(min(most_bytes, most_rows * record_bytes)))


def mean_line_bytes(text: Text, start: int) -> float:
    with text.open() as stream:
        stream.seek(start)
        sample = stream.read(SAMPLE_BYTES)
    return len(sample) / max(1, sample.count(b"\n"))


def _cut(text: Text, records: Records, begin: int, limit: int, exact: bool) -> _Cut:
    """The records that begin from `begin` up to `limit`. A wrong start must not raise."""
    start = -1
    try:
        with text.open() as stream:
            stream.seek(begin if exact else begin - 1)
            if not exact:
                _finish(stream.read(1), stream, records.last_line)
            start = stream.tell()
            data = stream.read(max(0, limit - start))
            if data:
                data += _finish(data, stream, records.last_line)
                data += records.rest(data, stream)
        require_utf8(data)
        rows, findings = records.examine(data)
    except LineError as fault:
        return _Cut(start, fault=fault.with_traceback(None))
    digest = xxhash.xxh3_64_intdigest(data)
    return _Cut(start, start + len(data), data.count(b"\n"), rows, digest, findings)


def _finish(data: bytes, stream: IO[bytes], last_line: bytes | None) -> bytes:
    """The rest of the line, and all up to the next closing line if there is such a thing."""
    begun = len(data) - data.rfind(b"\n") - 1
    try:
        rest = bytearray(read_line(stream, begun) if begun else b"")
        while last_line and (line := read_line(stream, len(rest))):
            rest += line
            if line.startswith(last_line):
                break
    except LineError as fault:
        raise LineError(data.count(b"\n"), fault.reason) from None
    return bytes(rest)


def read_line(stream: IO[bytes], begun: int = 0) -> bytes:
    """`begun` bytes of its record have been read already."""
    room = limits.LONGEST_RECORD - begun
    line = stream.readline(max(1, room + 1))
    if len(line) > room:
        raise LineError(0, f"the line or record {limits.TOO_LONG}")
    return line


def require_utf8(data: bytes) -> None:
    try:
        data.isascii() or data.decode()
    except UnicodeDecodeError as error:
        raise LineError(data.count(b"\n", 0, error.start), None) from None


def filled_lines(data: bytes, blank: bytes = BLANK) -> tuple[pa.Array, np.ndarray]:
    """The lines that hold more than `blank`, without their ends, and their numbers from 0."""
    data = data.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in data else data
    lines = pc.split_pattern(pa.array([data], pa.binary()).view(pa.string()), "\n").flatten()
    others = "[^" + "".join(rf"\x{byte:02x}" for byte in blank) + "]"
    numbers = np.flatnonzero(pc.match_substring_regex(lines, others))
    in_one_run = not len(numbers) or numbers[-1] == len(numbers) - 1
    return lines[: len(numbers)] if in_one_run else lines.take(numbers), numbers.astype(np.int32)
