"""The file formats, and reading a list of files as one table."""

import logging
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from sigsim.errors import InputError, NoRowsError, counted, listed
from sigsim.inputs.assembly import assemble
from sigsim.inputs.files import LIBRARY_SUFFIX, File
from sigsim.inputs.options import KINDS, Options
from sigsim.inputs.pieces import Contents
from sigsim.inputs.readers.biom import read_biom
from sigsim.inputs.readers.delimited import read_delimited
from sigsim.inputs.readers.fpc import read_fpc
from sigsim.inputs.readers.fps import read_fps
from sigsim.inputs.readers.library import read_library
from sigsim.inputs.readers.matrices import read_npy, read_npz
from sigsim.inputs.readers.parquet import read_parquet
from sigsim.inputs.readers.sdf import read_sdf
from sigsim.inputs.readers.smi import read_smi
from sigsim.inputs.readers.sourmash import read_sourmash
from sigsim.inputs.readers.xlsx import read_xlsx
from sigsim.runtime.devices import Device
from sigsim.table.space import loose
from sigsim.table.table import Table

log = logging.getLogger("sigsim")

# The options that only some formats have a use for.
COLUMNS = ("id", "signature", "counts", "smiles")
PARTICULAR = (
    *COLUMNS,
    "width",
    "ksize",
    "transpose",
    "header",
    "decimal",
    "encoding",
    "sheet",
    "step",
)
# Those that choose among a file's contents. They are part of the digests that libraries keep.
SELECTING = ("signature", "counts", "smiles", "transpose", "sheet", "step")
TABLE = ("id", "signature", "smiles", "width", "transpose", "header")


class Format(NamedTuple):
    read: Callable[[File, Options], Contents]
    takes: Collection[str]
    kinds: Collection[str] = ()  # that `kind` may choose among
    is_kind: str | None = None  # where there is no choice
    own_columns: bool = False  # its id and SMILES are seldom named as another format's are
    declares_shape: bool = False  # so that there is no reading of it to report


PARQUET = Format(read_parquet, (*COLUMNS, "width"), KINDS, declares_shape=True)
DELIMITED = Format(read_delimited, (*TABLE, "decimal", "encoding"), is_kind="dense")
SMI = Format(read_smi, ("id", "smiles", "width", "encoding"), own_columns=True)
SDF = Format(read_sdf, ("id", "width", "encoding"), own_columns=True)
SOURMASH = Format(read_sourmash, ("ksize",), is_kind="hashed")
FORMATS = {
    LIBRARY_SUFFIX: Format(read_library, ("width", "ksize"), declares_shape=True),
    ".parquet": PARQUET,
    ".parq": PARQUET,
    ".pq": PARQUET,
    ".csv": DELIMITED,
    ".tsv": DELIMITED,
    ".tab": DELIMITED,
    ".txt": DELIMITED,
    ".xlsx": Format(read_xlsx, (*TABLE, "sheet"), is_kind="dense"),
    ".biom": Format(read_biom, ("width", "transpose"), is_kind="dense"),
    ".smi": SMI,
    ".smiles": SMI,
    ".cxsmiles": SMI,
    ".sdf": SDF,
    ".mol": SDF,
    ".fps": Format(read_fps, ("width", "encoding"), is_kind="packed", declares_shape=True),
    ".fpc": Format(read_fpc, ("width", "encoding"), is_kind="hashed"),
    ".sig": SOURMASH,
    ".zip": SOURMASH,
    ".npy": Format(read_npy, ("width", "step"), ("dense", "packed"), declares_shape=True),
    ".npz": Format(read_npz, ("width",), ("hashed",), "dense", declares_shape=True),
}


def unused_options(options: Options, files: Sequence[File]) -> dict[str, object]:
    """Those that are set, though none of the files has a use for them, with their defaults."""
    formats, plain = [FORMATS[file.suffix] for file in files], Options()
    unused = {
        name: getattr(plain, name)
        for name in PARTICULAR
        if getattr(options, name) != getattr(plain, name)
        and not any(name in each.takes for each in formats)
    }
    if options.kind and not any(options.kind in each.kinds for each in formats):
        unused["kind"] = None
    return unused


def read_files(files: Sequence[File], options: Options, device: Device) -> Table:
    _refuse_unused(files, options)
    if options.step and files[1:]:
        raise InputError(f"a record is one file, but there are {len(files)}; join them first")
    read, empty = list[tuple[File, Contents]](), list[NoRowsError]()
    for file in files:
        try:
            read.append((file, FORMATS[file.suffix].read(file, options)))
        except NoRowsError as error:  # Dask and Spark leave empty parts among the others
            empty.append(error)
            if FORMATS[file.suffix] is not PARQUET and files[1:]:
                warnings.warn(str(error), stacklevel=1)
    if not read:
        raise empty[0]
    if known := common_columns([contents.schema for _, contents in read]):
        again = replace(options, known_columns=known)
        read = [(file, FORMATS[file.suffix].read(file, again)) for file, _ in read]
    inputs = [contents for _, contents in read]
    table = assemble(inputs, options, device, partial(read_files, files, device=device))
    table.source.host_bound = True
    if table.molecules or not all(FORMATS[file.suffix].declares_shape for file, _ in read):
        log.info("read %s", _shape(table, inputs))
    chosen = [f"{name}={getattr(options, name)}" for name in SELECTING if getattr(options, name)]
    return replace(
        table,
        inputs=tuple(
            each._replace(file=file) for each, (file, _) in zip(table.inputs, read, strict=True)
        ),
        selection=tuple(chosen),
    )


def common_columns(schemas: Sequence[pa.Schema]) -> tuple[pa.Field, ...]:
    """Where files differ in a column's letter case, or in whether it is text: what all can be."""
    first: dict[str, pa.Field] = {}
    differ = False
    for field in (field for schema in schemas for field in schema):
        model = first.setdefault(loose(field.name), field)
        text = [each.type == pa.large_string() for each in (model, field) if each.type != pa.null()]
        differ |= model.name != field.name or len(set(text)) > 1
        if model.type == pa.null() or field.type == pa.large_string():
            first[loose(field.name)] = model.with_type(field.type)
    return tuple(first.values()) if differ and schemas[1:] else ()


def _refuse_unused(files: Sequence[File], options: Options) -> None:
    unused = [name for name in unused_options(options, files) if name != "kind"]
    if unused:
        columnless = set(unused) & set(COLUMNS) and "id" not in FORMATS[files[0].suffix].takes
        cause = (
            "has no named columns to choose from, so it" if columnless else "is of a format that"
        )
        raise InputError(f"{files[0].name} {cause} takes no {' or '.join(unused)}")
    for file in files:
        own = FORMATS[file.suffix]
        if options.kind not in (None, own.is_kind, *own.kinds) and file.suffix != LIBRARY_SUFFIX:
            held = {"hashed": "hashed features", "packed": "packed bits"}.get(str(options.kind))
            raise InputError(f"{file.name} cannot hold {held or 'dense values'}; leave out kind")


def _shape(table: Table, inputs: Sequence[Contents]) -> str:
    space, first = table.space, inputs[0]
    rows = sum(piece.rows or 0 for contents in inputs for piece in contents.pieces)
    features = f"{space}" if space.hashed else f"{space.width:,} features"
    if space.names:
        features += f" ({space.names[0]!r} to {space.names[-1]!r})"
    elif space.fingerprint and not space.hashed:
        features += f" ({space.fingerprint})"
    facts = [f"ids from {first.id!r}" if first.id else "rows numbered from 0"]
    facts += [f"metadata {listed(table.schema.names[1:], 6)}"] if table.schema.names[1:] else []
    notes = dict.fromkeys(note for contents in inputs for note in contents.notes)
    return "; ".join([f"{table.name}: {counted(rows, 'row')} x {features}", *facts, *notes])
