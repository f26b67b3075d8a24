"""Text in any encoding, as UTF-8 that can be read from any offset."""

import codecs
import io
import warnings
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, TypeVar, cast

from sigsim.errors import InputError
from sigsim.inputs.files import File
from sigsim.inputs.spool import BLOCK_BYTES, spooled

UTF8, WESTERN = "utf-8", "cp1252"  # Windows-1252 has all of Latin-1's letters
SNIFFED_BYTES = 1 << 20
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: UTF8,
}

Result = TypeVar("Result")


class NotUtf8Error(InputError):
    """Its message is the place."""


class Text(NamedTuple):
    file: File
    encoding: str = UTF8
    old_mac: bool = False  # lines end in CR alone

    def open(self) -> IO[bytes]:
        """At the first character."""
        plain = self.encoding == UTF8 and not self.old_mac
        stream = self.file.open() if plain else spooled(_converted, self)
        if plain and not self.file.local:
            # fsspec's readline takes no limit.
            stream = io.BufferedReader(cast(io.RawIOBase, stream), BLOCK_BYTES)
        if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
            stream.seek(0)
        return stream


def with_text(file: File, encoding: str | None, read: Callable[[Text], Result]) -> Result:
    """`read` raises `NotUtf8Error`. It is then tried again, if the text can only be Western."""
    with file.open() as stream:
        head = stream.read(SNIFFED_BYTES)
    stated = _marked_encoding(head) or (encoding and codecs.lookup(encoding).name)
    text = Text(file, UTF8 if stated in (None, "utf-8-sig") else str(stated))
    sample = head.decode(text.encoding, errors="ignore")
    if "\0" in sample[:1024] or head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file.name} has NUL bytes or is binary; is its ending the right one?")
    text = text._replace(old_mac="\r" in sample[:-1] and "\n" not in sample)
    try:
        return read(text)
    except NotUtf8Error as place:
        if stated or _has_utf8_letters(file):
            advice = "mend it, or set encoding"
            raise InputError(f"{place}: the text is not UTF-8 here; {advice}") from None
        result = read(text._replace(encoding=WESTERN))
        guess = "so it is read as Windows-1252 (Latin-1); if that is wrong, set encoding"
        warnings.warn(f"{place}: the text is not UTF-8, {guess}", stacklevel=1)
    return result


def _marked_encoding(head: bytes) -> str | None:
    if marked := next((name for mark, name in MARKS.items() if head.startswith(mark)), None):
        return marked
    start = head[:64]  # without a mark, every other byte of UTF-16's ASCII is zero
    zeros = [start[offset::2].count(0) > len(start) // 4 for offset in (0, 1)]
    return None if zeros[0] == zeros[1] else "utf-16-be" if zeros[0] else "utf-16-le"


def _has_utf8_letters(file: File) -> bool:
    decoder = codecs.getincrementaldecoder(UTF8)(errors="ignore")
    with file.open() as stream:
        blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
        return not all(decoder.decode(block).isascii() for block in blocks)


def _converted(text: Text) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(text.encoding)()
    newlines, line = io.IncrementalNewlineDecoder(None, translate=text.old_mac), 1
    with text.file.open() as stream:
        while True:
            block = stream.read(BLOCK_BYTES)
            try:
                decoded = newlines.decode(decoder.decode(block, not block), not block)
            except UnicodeError as error:
                line += block[: getattr(error, "start", 0)].count(b"\n")
                if text.encoding == UTF8:
                    raise NotUtf8Error(f"{text.file.name}, line {line}") from None
                fault = f"the text is cut off, or is not {text.encoding}; set encoding"
                raise InputError(f"{text.file.name}, line {line}: {fault}") from None
            if decoded:
                yield decoded.encode()
            if not block:
                return
            line += decoded.count("\n")
