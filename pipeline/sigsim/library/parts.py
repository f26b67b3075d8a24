"""Write one of a library's Parquet files, and read it back checked."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, TypeVar
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from dask.system import CPU_COUNT

from sigsim.errors import InputError, MissingFileError
from sigsim.inputs.files import File
from sigsim.library.manifest import Part
from sigsim.library.storage import Storage
from sigsim.table.space import Form

SEGMENT_BYTES = 1 << 24  # each has a checksum; this is part of the format
ROW_GROUP_BYTES = 1 << 24
ROW_GROUP_ROWS = 1 << 17
RETIRED = "_retired"

Result = TypeVar("Result")


@cache
def threads() -> ThreadPoolExecutor:
    """A GPU's worker runs one task at a time, and one core cannot keep up with the GPU."""
    return ThreadPoolExecutor(min(16, CPU_COUNT), "sigsim-library")


def retired_name(name: str) -> str:
    return f"{RETIRED}/{name}.old"  # so that no glob for Parquet finds it


def write_part(table: pa.Table, storage: Storage, folder: File) -> Part:
    name, size = f"{uuid4().hex}.draft", table.select(storage.columns).nbytes
    leaves = [f"{name}.list.element" for name in storage.columns]
    metadata = [name for name in table.column_names if name not in storage.columns]
    # Bits stay uncompressed, which PyArrow decodes twice as fast.
    codecs = dict.fromkeys(metadata, "zstd") if storage.form is Form.BITS else "zstd"
    group_rows = min(ROW_GROUP_ROWS, table.num_rows * ROW_GROUP_BYTES // max(1, size))
    with _stored(folder.inside(name)) as stream:
        pq.write_table(
            table,
            stream,
            row_group_size=max(1, group_rows),
            compression=codecs,
            use_dictionary=[*metadata[1:], *leaves],
            write_statistics=metadata,
            write_page_checksum=True,
        )
        stream.seek(0)
        segments = iter(lambda: stream.read(SEGMENT_BYTES), b"")
        checksums = tuple(map(xxhash.xxh3_64_hexdigest, segments))
        return Part(name, table.num_rows, stream.tell(), size, checksums)


@contextmanager
def _stored(file: File) -> Iterator[IO[bytes]]:
    """A stream that can be read back. What it holds at the end is stored for good."""
    with open(file.path, "w+b") if file.local else io.BytesIO() as stream:
        yield stream
        if isinstance(stream, io.BytesIO):
            file.system.pipe_file(file.path, stream.getvalue())
        else:
            stream.flush()
            os.fsync(stream.fileno())


def open_part(folder: File, part: Part) -> IO[bytes]:
    """Wherever it is: a writer may have retired it since the library was opened."""
    for name in (part.file, retired_name(part.file)):
        try:
            file = folder.inside(name)
            stream = file.open_raw(read_ahead=False) if file.seeks else file.open()
            size = stream.seek(0, io.SEEK_END)
        except MissingFileError:
            continue
        if size != part.bytes:
            stream.close()
            raise damaged(folder, part, f"it has {size:,} bytes, not {part.bytes:,}")
        return stream
    advice = "restore it, or if the library has been overwritten since, open it again"
    raise InputError(f"{folder.inside(part.file).name} is missing; {advice}")


def read_part(folder: File, part: Part, read: Callable[[IO[bytes]], Result]) -> Result:
    """Unlike an open file, an object does not follow its move to the retired parts."""
    with suppress(FileNotFoundError), open_part(folder, part) as stream:
        return read(stream)
    with open_part(folder, part) as stream:
        return read(stream)


def damaged(folder: File, part: Part, cause: str) -> InputError:
    name = folder.inside(part.file).name
    return InputError(f"{name} is damaged: {cause}; restore it, or build the library again")


def checked_bytes(folder: File, part: Part, allocate: Callable[..., np.ndarray]) -> np.ndarray:
    """The whole file. No decoder sees it unchecked, since cuDF verifies nothing itself."""
    octets = allocate(part.bytes, np.uint8)

    def fetch(number: int) -> None:
        start = number * SEGMENT_BYTES
        segment = octets[start : start + SEGMENT_BYTES]

        def fill(stream: Any) -> None:
            stream.seek(start)
            stream.readinto(segment.data)

        read_part(folder, part, fill)
        if xxhash.xxh3_64_hexdigest(segment.data) != part.checksums[number]:
            raise damaged(folder, part, f"the checksum of its bytes from {start:,} does not match")

    list(threads().map(fetch, range(len(part.checksums))))
    return octets


def start_decoding(files: Sequence[np.ndarray], columns: Sequence[str]) -> Callable[[], pa.Table]:
    """A row group a thread. Call the result to wait for the table."""

    def decode(octets: np.ndarray, footer: pq.FileMetaData, groups: list[int]) -> pa.Table:
        parquet = pq.ParquetFile(pa.BufferReader(octets.data), metadata=footer)
        return parquet.read_row_groups(groups, list(columns), use_threads=False).select(columns)

    futures = []
    for octets in files:
        footer = pq.read_metadata(pa.BufferReader(octets.data))
        for groups in [[group] for group in range(footer.num_row_groups)] or [[]]:
            futures.append(threads().submit(decode, octets, footer, groups))
    return lambda: pa.concat_tables([future.result() for future in futures])


def decode_on_gpu(files: Sequence[np.ndarray], columns: Sequence[str]) -> Any:
    """`cudf.read_parquet` takes no bytes that are already on the GPU."""
    import cudf
    import pylibcudf
    import rmm

    sources = pylibcudf.io.SourceInfo([rmm.DeviceBuffer.to_device(octets) for octets in files])
    builder = pylibcudf.io.parquet.ParquetReaderOptions.builder(sources)
    options = builder.use_pandas_metadata(False).build()
    options.set_column_names(list(columns))
    return cudf.DataFrame.from_pylibcudf(pylibcudf.io.parquet.read_parquet(options))
