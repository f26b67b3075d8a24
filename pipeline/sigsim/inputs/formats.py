"""The file formats, and reading a list of files as one table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sigsim.errors import InputError, UnknownWidthError
from sigsim.inputs.files import File
from sigsim.inputs.fps import read_fps
from sigsim.inputs.matrix_files import read_npy, read_npz
from sigsim.inputs.options import KINDS, Options
from sigsim.inputs.parquet import read_parquet
from sigsim.inputs.pieces import Contents, assemble
from sigsim.runtime.devices import Device
from sigsim.table.table import Table


class Format(NamedTuple):
    read: Callable[[File, Options], Contents]
    has_columns: bool = False  # so that `id` and `signature` mean something
    kinds: tuple[str, ...] = ()  # that `kind` may choose among


FORMATS = {
    ".parquet": Format(read_parquet, has_columns=True, kinds=KINDS),
    ".parq": Format(read_parquet, has_columns=True, kinds=KINDS),
    ".pq": Format(read_parquet, has_columns=True, kinds=KINDS),
    ".fps": Format(read_fps),
    ".fps.gz": Format(read_fps),
    ".npy": Format(read_npy, kinds=("dense", "packed")),
    ".npz": Format(read_npz, kinds=("hashed",)),
}


def format_of(file: File) -> Format:
    for suffix, file_format in FORMATS.items():
        if file.path.lower().endswith(suffix):
            return file_format
    raise InputError(f"{file.name} is of no known format; names end in {', '.join(FORMATS)}")


def applicable(options: Options, files: Sequence[File]) -> Options:
    """The options without those that none of the files has a use for."""
    formats = [format_of(file) for file in files]
    if not any(each.has_columns for each in formats):
        options = replace(options, signature=(), id=None, counts=None)
    chosen = any(options.kind in each.kinds for each in formats)
    return options if chosen else replace(options, kind=None)


def read_files(files: Sequence[File], options: Options, device: Device) -> Table:
    named = options.signature or options.id or options.counts
    if named and not any(format_of(file).has_columns for file in files):
        refused = "so it takes no id, signature or counts"
        raise InputError(f"{files[0].name} has no named columns, {refused}")
    inputs = []
    for file in files:
        if options.kind == "hashed" and "hashed" not in format_of(file).kinds:
            raise InputError(f"{file.name} cannot hold hashed features; use Parquet or .npz")
        try:
            inputs.append(format_of(file).read(file, options))
        except UnknownWidthError:  # Dask and Spark leave empty parts among the others
            if not inputs and file is files[-1]:
                raise
    return assemble(inputs, device, declared_packed=options.kind == "packed")
