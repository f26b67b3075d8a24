"""The ways to make a `Signatures`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sigsim.inputs.arrays import array_contents
from sigsim.inputs.files import Path, find_files
from sigsim.inputs.formats import FORMATS, read_files
from sigsim.inputs.frames import frame_contents
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import assemble
from sigsim.runtime.devices import resolve_device
from sigsim.signatures import Signatures
from sigsim.table.metadata import column_names


def read(
    path: Path | Sequence[Path],
    *,
    signature: str | Iterable[str] | None = None,
    id: str | None = None,
    counts: str | None = None,
    kind: str | None = None,
    width: int | None = None,
    device: str = "auto",
    partition_rows: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Signatures:
    """Open Parquet, FPS, .npy or SciPy .npz files: a path, glob, folder or URL, or a list of them.

    `storage_options` go to fsspec. The other options are those of `from_frame`.
    """
    options = Options(column_names(signature), id, kind, width, partition_rows, counts)
    files = find_files(path, FORMATS, storage_options)
    return Signatures(read_files(files, options, resolve_device(device)))


def from_frame(
    frame: Any,
    *,
    signature: str | Iterable[str] | None = None,
    id: str | None = None,
    counts: str | None = None,
    kind: str | None = None,
    width: int | None = None,
    device: str = "auto",
    partition_rows: int | None = None,
) -> Signatures:
    """Take signatures from a Dask-cuDF, Dask, cuDF or pandas frame. Other columns are metadata.

    signature: one column of lists or bytes, or many of numbers. By default, the only list or
        bytes column.
    id: the id column. By default the column "id", or else each row's position.
    counts: for hashed features, a column of lists with the count of each; by default all are 1.
    kind: "dense" (a value a feature), "packed" (bits, least significant first) or "hashed"
        (64-bit feature ids, in any order; repeats add).
    width: the number of features, where packed bits do not fill their last word, or where hashed
        ids are known to lie below it.
    device: "auto", "cpu" or "gpu".
    partition_rows: the most rows in a partition. A Dask frame keeps its own partitions.
    """
    id_column, counts_column = (None if name is None else str(name) for name in (id, counts))
    options = Options(
        column_names(signature), id_column, kind, width, partition_rows, counts_column
    )
    resolved = resolve_device(device)
    contents = frame_contents(frame, options)
    return Signatures(assemble([contents], resolved, declared_packed=kind == "packed"))


def from_array(
    x: Any,
    ids: Any = None,
    metadata: Any = None,
    *,
    kind: str | None = None,
    width: int | None = None,
    device: str = "auto",
    partition_rows: int | None = None,
) -> Signatures:
    """Take signatures from the rows of a NumPy, CuPy, SciPy or cupyx matrix, or a Dask array.

    Hashed rows may also be lists or sets of feature ids, or dicts of counts by feature id.
    `ids` has a value for each row, and `metadata` (a frame or a dict of columns) a row for each.
    The matrix is not copied, so leave it unchanged. The other options are those of `from_frame`.
    """
    options = Options(kind=kind, width=width, partition_rows=partition_rows)
    resolved = resolve_device(device)
    contents = array_contents(x, options, "the array", ids=ids, metadata=metadata)
    return Signatures(assemble([contents], resolved, declared_packed=kind == "packed"))
