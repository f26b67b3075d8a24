"""BIOM tables, in HDF5 or JSON, by biom-format. The samples are the rows."""

import json
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, is_transient, require_package
from sigsim.inputs.files import File
from sigsim.inputs.labelled import labelled_contents
from sigsim.inputs.limits import read_document, require_width
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents
from sigsim.inputs.readers.delimited import read_delimited
from sigsim.inputs.text.cells import kinds_among, kinds_of, metadata_column, metadata_type, tidied
from sigsim.table.metadata import free_name

HDF5_MARK = b"\x89HDF"


def read_biom(file: File, options: Options) -> Contents:
    with file.open() as handle:
        start = handle.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip()
        if start.startswith(b"#"):  # the TSV export, under the name of its source
            return read_delimited(file, options)
        require_package("biom", "bio", file.name)
        from biom.exception import BiomException

        handle.seek(0)
        try:
            table = (_from_hdf5 if start.startswith(HDF5_MARK) else _from_json)(handle, file.name)
        except InputError:
            raise
        except (BiomException, OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            if is_transient(error):
                raise
            fault = f"is cut off, damaged or not a BIOM table ({type(error).__name__}: {error})"
            raise InputError(f"{file.name} {fault}") from None
    rows, features = ("observation", "sample") if options.transpose else ("sample", "observation")
    matrix = (table.matrix_data if options.transpose else table.matrix_data.T).tocsr()
    ids, names = ([str(each) for each in table.ids(axis)] for axis in (rows, features))
    if not names:
        raise InputError(f"{file.name} has no {features}s")
    metadata = _metadata(table.metadata(axis=rows) or ())
    contents = labelled_contents(file.name, matrix, ids, names, metadata, options)
    return contents._replace(notes=(f"a row for each {rows}",))


def _from_hdf5(handle: IO[bytes], name: str) -> Any:
    import h5py
    from biom import Table
    from scipy.sparse import csc_matrix

    with h5py.File(handle, "r") as stored:
        shape = tuple(int(size) for size in stored.attrs["shape"])
        require_width(max(shape), name)
        arrays = (stored[f"sample/matrix/{part}"][:] for part in ("data", "indices", "indptr"))
        # biom-format trusts the indices, and a wild one would crash SciPy.
        csc_matrix(tuple(arrays), shape).check_format(full_check=True)
        return Table.from_hdf5(stored)


def _from_json(handle: IO[bytes], name: str) -> Any:
    from biom import Table

    return Table.from_json(json.loads(read_document(handle, name)))


def _metadata(entries: Sequence[Any]) -> dict[str, pa.Array]:
    """Typed as a table's columns are, since most programs store them all as text."""
    keys, columns = dict.fromkeys(key for entry in entries for key in entry or ()), {}
    for key in keys:
        cells = pa.array([_text((entry or {}).get(key)) for entry in entries], pa.string())
        kind = metadata_type(kinds_among(kinds_of(tidied(cells, None))), ".")
        label = free_name(key, "metadata", [DEFAULT_ID, *(each for each in keys if each != key)])
        columns[label] = metadata_column(cells, kind, None)
    return columns


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):  # a taxonomy
        return "; ".join(map(_text, value))
    return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)
