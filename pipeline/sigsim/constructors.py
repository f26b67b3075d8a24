"""The ways to make a `Signatures`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from sigsim.inputs.arrays import array_contents
from sigsim.inputs.assembly import assemble
from sigsim.inputs.files import Path, find_files
from sigsim.inputs.formats import FORMATS, read_files
from sigsim.inputs.frames import frame_contents
from sigsim.inputs.options import Options
from sigsim.inputs.signals import signal_contents
from sigsim.runtime.devices import Device, resolve_device
from sigsim.signatures import Signatures
from sigsim.table.metadata import column_names
from sigsim.table.table import Table


def read(
    path: Path | Sequence[Path],
    *,
    signature: str | Iterable[str] | None = None,
    id: str | None = None,
    counts: str | None = None,
    kind: str | None = None,
    width: int | None = None,
    smiles: str | None = None,
    fingerprint: str | None = None,
    radius: int | None = None,
    ksize: int | None = None,
    transpose: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    step: int | None = None,
    on_error: str = "fail",
    device: str = "auto",
    partition_rows: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Signatures:
    """Open files, compressed or not: a path, glob, folder or URL, or a list of them.

    The formats are `.sigs` libraries, Parquet, CSV, TSV, xlsx, BIOM, SMILES, SDF, FPS, FPC,
    sourmash's sketches, .npy and SciPy's .npz.

    ksize: which of sourmash's sketches to read, where a file has several sizes.
    transpose: swap a table's rows and features.
    header: whether a table's first row holds names, where they are numbers.
    decimal: "." or ",", where a table leaves it open. It also allows thousands marks.
    encoding: of text that is not Unicode or Western European.
    sheet: of a workbook that has several.
    step: take a .npy file for a record, as `from_signal` does; it needs `width` too.
    storage_options: for fsspec.

    The other options are those of `from_frame`.
    """
    options = Options(
        column_names(signature),
        id,
        counts=counts,
        smiles=smiles,
        kind=kind,
        width=width,
        fingerprint=fingerprint,
        radius=radius,
        ksize=ksize,
        transpose=transpose,
        header=header,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        step=step,
        on_error=on_error,
        partition_rows=partition_rows,
    )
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
    smiles: str | None = None,
    fingerprint: str | None = None,
    radius: int | None = None,
    on_error: str = "fail",
    device: str = "auto",
    partition_rows: int | None = None,
) -> Signatures:
    """Take signatures from a Dask-cuDF, Dask, cuDF or pandas frame. Other columns are metadata.

    signature: one column of lists or bytes, or many of numbers, where "a:z" is a range. By
        default, the only list or bytes column, or else a column named smiles.
    id: the id column. By default the column "id", or else each row's position.
    counts: for hashed features, a column of lists with the count of each; by default all are 1.
    kind: "dense" (a value a feature), "packed" (bits, least significant first) or "hashed"
        (64-bit feature ids, in any order; repeats add).
    width: the number of features, where packed bits do not fill their last word, where hashed
        ids are known to lie below it, or for molecules (2048 by default).
    smiles: a column of SMILES to fingerprint.
    fingerprint: "morgan" (the default), "atom-pairs" or "rdkit", each also with "-counts" or
        "-unfolded"; or "maccs". For stored signatures it says what they are, so that queries may
        be SMILES.
    radius: of a Morgan fingerprint; 2 by default.
    on_error: "fail", or "skip" to leave out bad rows, with a warning for each.
    device: "auto", "cpu" or "gpu".
    partition_rows: the most rows in a partition. A Dask frame keeps its own partitions.
    """
    options = Options(
        column_names(signature),
        id,
        counts=counts,
        smiles=smiles,
        kind=kind,
        width=width,
        fingerprint=fingerprint,
        radius=radius,
        on_error=on_error,
        partition_rows=partition_rows,
    )
    return Signatures(_frame_table(frame, resolve_device(device), options))


def _frame_table(frame: Any, device: Device, options: Options) -> Table:
    contents = frame_contents(frame, options)
    again = partial(_frame_table, frame, device) if contents.molecules else None
    return assemble([contents], options, device, again)


def from_array(
    x: Any,
    ids: Any = None,
    metadata: Any = None,
    *,
    kind: str | None = None,
    width: int | None = None,
    fingerprint: str | None = None,
    radius: int | None = None,
    on_error: str = "fail",
    device: str = "auto",
    partition_rows: int | None = None,
) -> Signatures:
    """Take signatures from the rows of a NumPy, CuPy, SciPy or cupyx matrix, or a Dask array.

    Hashed rows may also be lists or sets of feature ids, or dicts of counts by feature id.
    `ids` has a value for each row, and `metadata` (a frame or a dict of columns) a row for each.
    The matrix is not copied, so leave it unchanged. The other options are those of `from_frame`.
    """
    options = Options(
        kind=kind,
        width=width,
        fingerprint=fingerprint,
        radius=radius,
        on_error=on_error,
        partition_rows=partition_rows,
    )
    resolved = resolve_device(device)
    contents = array_contents(x, options, "the array", ids=ids, metadata=metadata)
    return Signatures(assemble([contents], options, resolved))


def from_signal(
    record: Any,
    *,
    width: int,
    step: int = 1,
    on_error: str = "fail",
    device: str = "auto",
    partition_rows: int | None = None,
) -> Signatures:
    """Take the windows of a long record for signatures. A window's id is its first sample.

    record: a NumPy, CuPy or Dask vector, a series or a list. The windows are not copied out of
        it, so leave it unchanged.
    width, step: a window's samples, and those from its start to the next window's.
    on_error: "skip" leaves out the windows that hold a NaN, an infinity or a masked sample.

    The other options are those of `from_frame`.
    """
    options = Options(width=width, step=step, on_error=on_error, partition_rows=partition_rows)
    resolved = resolve_device(device)
    return Signatures(assemble([signal_contents(record, options)], options, resolved))
