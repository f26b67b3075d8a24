"""chemfp's FPS: `#` header lines, then records of hex, a tab, an id and perhaps more fields."""

import binascii
import gzip
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import InputError
from sigsim.inputs.files import File
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace
from sigsim_kernels.errors import BadRowError

PIECE_BYTES = 1 << 26
GZIP_PIECE_BYTES = 1 << 29  # larger, since each piece has to inflate all that comes before it
SAMPLE_BYTES = 1 << 20
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Header(NamedTuple):
    settings: dict[str, str]
    end: int
    records: list[bytes]  # the first few


@dataclass(frozen=True, kw_only=True)
class _Lines(Origin):
    """The lines that begin in a range of bytes. They are counted only to word an error."""

    file: File
    header_end: int
    start: int
    stop: int

    def text(self) -> bytes:
        with _opened(self.file) as stream:
            self._seek_first_line(stream)
            text = stream.read(max(0, self.stop - stream.tell()))
            return text + stream.readline() if text and not text.endswith(b"\n") else text

    def describe(self, row: int) -> str:
        with _opened(self.file) as stream:
            start = self._seek_first_line(stream)
            stream.seek(0)
            number = 1 + stream.read(offset := self.header_end).count(b"\n")
            records = 0
            for line in stream:
                if line.strip():
                    if offset >= start and (row := row - 1) < 0:
                        break
                    records += 1
                number, offset = number + 1, offset + len(line)
        return f"{self.source}, line {number} (row {records})"

    def _seek_first_line(self, stream: IO[bytes]) -> int:
        if self.start == self.header_end:
            return stream.seek(self.start)
        stream.seek(self.start - 1)
        stream.readline()
        return stream.tell()


def read_fps(file: File, options: Options) -> Contents:
    size, compressed = _text_size(file)
    header = _read_header(file)
    width = _width(header, options, file)
    extra = max((record.count(b"\t") - 1 for record in header.records), default=0)
    names = [DEFAULT_ID, *(f"field_{3 + index}" for index in range(extra))]

    step = GZIP_PIECE_BYTES if compressed else PIECE_BYTES
    if options.partition_rows and header.records:
        step = options.partition_rows * (len(header.records[0]) + 1)
    pieces = []
    for start in range(header.end, max(size, header.end + 1), step):
        lines = _Lines(file.name, file=file, header_end=header.end, start=start, stop=start + step)
        pieces.append(Piece(partial(_load, lines, -(-width // 8), names), lines))
    space = FeatureSpace(width, fingerprint=header.settings.get("type"))
    schema = pa.schema([(name, pa.large_string()) for name in names])
    return Contents(file.name, space, np.dtype(np.uint8), True, schema, DEFAULT_ID, pieces)


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    with file.open() as raw:
        compressed = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        yield gzip.GzipFile(fileobj=raw) if compressed else raw  # type: ignore[misc]


def _text_size(file: File) -> tuple[int, bool]:
    with _opened(file) as stream:
        if not isinstance(stream, gzip.GzipFile):
            return file.size(), False
        lines = 1
        try:
            while text := stream.read1(SAMPLE_BYTES):
                lines += text.count(b"\n")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            message = f"the gzip file is cut off or damaged ({error})"
            raise InputError(f"{file.name}, line {lines}: {message}") from None
        return stream.tell(), True


def _read_header(file: File) -> _Header:
    settings: dict[str, str] = {}
    with _opened(file) as stream:
        start = stream.read(len(BYTE_ORDER_MARK))
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{file.name}, line 1: the text is UTF-16; save it as UTF-8")
        end = stream.seek(len(start) if start == BYTE_ORDER_MARK else 0)
        for number, line in enumerate(iter(stream.readline, b""), start=1):
            if b"\r" in line.rstrip():
                raise InputError(
                    f"{file.name}, line {number}: lines must end in LF or CRLF, not CR"
                )
            if line.strip() and not line.startswith(b"#"):
                sample = line + stream.read(SAMPLE_BYTES) + stream.readline()
                return _Header(
                    settings, end, [each for each in sample.split(b"\n") if each.strip()]
                )
            if not line.endswith(b"\n"):
                raise InputError(f"{file.name}, line {number}: the file is cut off in its header")
            key, _, value = line[1:].decode(errors="replace").partition("=")
            settings[key.strip()] = value.strip()
            end += len(line)
    return _Header(settings, end, [])


def _width(header: _Header, options: Options, file: File) -> int:
    stated = header.settings.get("num_bits")
    if stated is not None:
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", stated):
            raise InputError(f"{file.name}: num_bits must be a positive number, not {stated!r}")
        if options.width not in (None, int(stated)):
            raise InputError(f"{file.name} has num_bits={stated}, but the width is {options.width}")
        return int(stated)
    if options.width:
        return int(options.width)
    if not header.records:
        raise InputError(f"{file.name} has no fingerprints and no #num_bits line")
    return 8 * max(1, len(header.records[0].partition(b"\t")[0]) // 2)


def _load(lines: _Lines, row_bytes: int, names: list[str], needs: Needs, device: Device) -> Loaded:
    text = lines.text().replace(b"\r\n", b"\n")
    records = pc.split_pattern(pa.array([text], pa.large_binary()), b"\n").flatten()
    records = records.filter(pc.match_substring_regex(records, r"[^ \t\r\f\v]"))
    try:
        fingerprints, columns = _parse(records, row_bytes, len(names))
    except (ValueError, IndexError):  # Arrow does not say which record, so look for it
        for row, record in enumerate(records):
            if reason := _fault(record.as_py(), row_bytes):
                cut = row == len(records) - 1 and not text.endswith(b"\n")
                raise BadRowError(
                    row, f"the file is cut off: {reason}" if cut else reason
                ) from None
        raise
    if text.rpartition(b"\n")[2].strip():
        last_id = columns[0][-1].as_py()
        message = f"{lines.source} has no final newline, so its last id {last_id!r} may be cut off"
        warnings.warn(message, stacklevel=1)
    metadata = pa.table(dict(zip(names, columns, strict=True))).select(needs.columns)
    return Loaded(len(records), fingerprints, metadata)


def _parse(records: pa.Array, row_bytes: int, field_count: int) -> tuple[np.ndarray, list[Any]]:
    # The last named field keeps any further tabs, unless it is the id.
    fields = pc.split_pattern(records, b"\t", max_splits=max(2, field_count))
    digits = pc.list_element(fields, 0).cast(pa.binary(2 * row_bytes))
    hexadecimal = digits.buffers()[1][: 2 * row_bytes * len(digits)] if len(digits) else b""
    fingerprints = np.frombuffer(binascii.unhexlify(hexadecimal), np.uint8).reshape(-1, row_bytes)
    ids = pc.list_element(fields, 1)
    if pc.any(pc.match_substring_regex(ids, r"^$|\r")).as_py():
        raise ValueError("an id is empty or broken")
    extras = [
        pc.list_slice(fields, index, index + 1, return_fixed_size_list=True).flatten()
        for index in range(2, 1 + field_count)
    ]
    return fingerprints, [column.cast(pa.large_string()) for column in (ids, *extras)]


def _fault(record: bytes, row_bytes: int) -> str:
    digits, _, rest = record.partition(b"\t")
    if record.startswith(b"#"):
        return "a header line comes after the first fingerprint"
    if stray := re.search(rb"[^0-9a-fA-F]", digits):
        return f"expected hex digits and then a tab, but found {repr(stray[0])[1:]}"
    if len(digits) != 2 * row_bytes:
        return f"the fingerprint has {len(digits)} hex digits, but its width needs {2 * row_bytes}"
    if not (identifier := rest.partition(b"\t")[0]):
        return "the fingerprint is not followed by a tab and an id"
    if b"\r" in identifier:
        return "lines must end in LF or CRLF, not CR"
    try:
        rest.decode()
    except UnicodeDecodeError:
        return "the text is not UTF-8"
    return ""
