"""Bounds on what a file may ask for. Each is far above real use; docs/formats.md states them."""

from typing import IO

from sigsim.errors import InputError

MOST_FEATURES = 1 << 24
LONGEST_RECORD = 1 << 28  # bytes in a line, a quoted cell or an SDF record
LARGEST_DOCUMENT = 1 << 31  # bytes, once unpacked, of what has to be parsed whole
UNMEASURED_BYTES = 1 << 24

TOO_LONG = f"is longer than the limit of {LONGEST_RECORD >> 20} MiB"


def require_width(width: int, place: str) -> None:
    if width > MOST_FEATURES:
        raise InputError(f"{place}: a width of {width:,} is over the limit of {MOST_FEATURES:,}")


def require_document_size(size: int, name: str) -> None:
    if size > LARGEST_DOCUMENT:
        limit = f"the limit of {LARGEST_DOCUMENT / 2**30:.3g} GiB"
        raise InputError(f"{name} is over {limit} once unpacked; split it into several files")


def read_document(stream: IO[bytes], name: str) -> bytes:
    """All of it. A large one is measured first, so that refusing it takes no memory."""
    text = stream.read(UNMEASURED_BYTES)
    if len(text) < UNMEASURED_BYTES:
        require_document_size(len(text), name)
        return text
    stream.seek(LARGEST_DOCUMENT)
    require_document_size(LARGEST_DOCUMENT + len(stream.read(1)), name)
    stream.seek(0)
    return stream.read()
