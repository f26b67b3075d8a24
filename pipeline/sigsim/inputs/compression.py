"""Compressed files. Their first bytes tell the method, whatever their name says."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa

from sigsim.errors import InputError, is_transient
from sigsim.inputs.spool import BLOCK_BYTES

SUFFIXES = (".gz", ".gzip", ".bgz", ".bz2", ".xz", ".zst", ".zip")
MARK_BYTES = 10
MARKS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
UNPACKING_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def method_of(first_bytes: bytes) -> str | None:
    return next((method for method, mark in MARKS.items() if re.match(mark, first_bytes)), None)


def members_of(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Without folders, or what macOS adds."""
    members = [each for each in archive.infolist() if not each.is_dir()]
    return [each for each in members if not re.search(r"(^|/)(__MACOSX|\.[^./])", each.filename)]


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except RuntimeError as error:  # a password, or an unknown method
        raise zipfile.BadZipFile(error) from None


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    if len(members := members_of(archive)) != 1:
        raise zipfile.BadZipFile(f"it holds {len(members)} files, not one")
    return open_member(archive, members[0])


OPENERS: dict[str | None, Callable[[IO[bytes]], Any]] = {
    None: lambda raw: raw,
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    "zip": _only_member,
}


def unpacked_blocks(raw: IO[bytes], method: str | None, name: str) -> Iterator[bytes]:
    block, lines = bytearray(), 1
    try:
        stream = OPENERS[method](raw)
        read = getattr(stream, "read1", stream.read)  # which loses nothing before a fault
        while more := read(BLOCK_BYTES):
            block += more
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block, lines = bytearray(), lines + block.count(b"\n")
    except UNPACKING_ERRORS as error:
        if method is None or is_transient(error):
            raise
        lines += block.count(b"\n")
        place = f"{name}, line {lines}" if lines > 1 else name
        raise InputError(f"{place}: the {method} file is cut off or damaged ({error})") from None
    if block:
        yield bytes(block)
