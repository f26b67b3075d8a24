"""Random access to a stream that can only be read from its start, such as a gzip file.

A process reads the stream once, as far as it is needed, into a temporary file of small blocks.
Without that, each piece of a large file would inflate all that comes before it.
"""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import IO, Any

import dask
import pyarrow as pa

BLOCK_BYTES = 1 << 20
IN_MEMORY_BYTES = 1 << 23
KEPT_SPOOLS = 8
CODEC = "zstd"

_finding = Lock()


def spooled(blocks: Callable[..., Iterator[bytes]], *arguments: Any) -> IO[bytes]:
    """What `blocks(*arguments)` yields, as a file that can seek."""
    with _finding:
        return io.BufferedReader(_Reader(_spool(blocks, arguments)))


class _Spool:
    def __init__(self, blocks: Callable[[], Iterator[bytes]]) -> None:
        self._blocks, self._lock = blocks, Lock()
        folder = dask.config.get("temporary-directory", None)
        self._store = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self._restart()

    def __del__(self) -> None:
        self._store.close()

    def block_at(self, offset: float) -> tuple[int, memoryview]:
        """The block that holds the offset, and where it starts. Past the end, an empty one."""
        with self._lock:
            self._fill(offset)
            number = bisect_right(self._starts, offset) - 1
            start, *stop = self._starts[number : number + 2]
            if not stop:
                return start, memoryview(b"")
            self._store.seek(self._stored[number])
            packed = self._store.read(self._stored[number + 1] - self._stored[number])
        return start, memoryview(pa.decompress(packed, stop[0] - start, CODEC)).cast("B")

    def _fill(self, offset: float) -> None:
        try:
            while self._starts[-1] <= offset and (block := next(self._unread, None)) is not None:
                self._store.seek(self._stored[-1])
                self._store.write(pa.compress(block, CODEC))
                self._stored.append(self._store.tell())
                self._starts.append(self._starts[-1] + len(block))
        except BaseException:  # or the next reader would take the failure for the end
            self._restart()
            raise

    def _restart(self) -> None:
        self._unread, self._starts, self._stored = self._blocks(), [0], [0]


@lru_cache(KEPT_SPOOLS)
def _spool(blocks: Callable[..., Iterator[bytes]], arguments: tuple[Any, ...]) -> _Spool:
    return _Spool(lambda: blocks(*arguments))


class _Reader(io.RawIOBase):
    def __init__(self, spool: _Spool) -> None:
        self._spool, self._offset = spool, 0
        self._start, self._block = 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._spool.block_at(float("inf"))[0]
        self._offset = offset + (self._offset if whence == io.SEEK_CUR else 0)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._offset - self._start < len(self._block):
            self._start, self._block = self._spool.block_at(self._offset)
        found = self._block[self._offset - self._start :][: len(buffer)]
        buffer[: len(found)] = found
        self._offset += len(found)
        return len(found)
