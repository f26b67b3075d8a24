"""Turn paths, globs, folders and URLs into files that any worker can open."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import IO, Any, NamedTuple, TypeAlias

import fsspec
from dask.utils import natural_sort_key
from fsspec.implementations.local import LocalFileSystem

from sigsim.errors import InputError, MissingFileError

Path: TypeAlias = str | os.PathLike[str]


class File(NamedTuple):
    system: fsspec.AbstractFileSystem
    path: str
    name: str  # as messages show it

    @property
    def local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    def open(self) -> IO[bytes]:
        try:
            return self.system.open(self.path, "rb")
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror or error}") from None

    def size(self) -> int:
        return self.system.size(self.path)


def find_files(
    paths: Path | Sequence[Path],
    suffixes: Collection[str],
    storage_options: Mapping[str, Any] | None,
) -> list[File]:
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("read takes a path or a list of paths; see from_array and from_frame")
    return [f for path in given for f in _expand(os.fspath(path), suffixes, storage_options or {})]


def _expand(pattern: str, suffixes: Collection[str], options: Mapping[str, Any]) -> list[File]:
    try:
        system, path = fsspec.url_to_fs(pattern, **options)
    except (ValueError, ImportError) as error:
        raise InputError(f"{pattern} cannot be opened: {error}") from None
    if system.isfile(path):
        return [File(system, path, pattern)]
    try:
        matches = [path] if system.isdir(path) else system.glob(path)
    except ValueError as error:
        raise InputError(f"{pattern} is not a valid glob: {error}") from None
    found: list[str] = []
    for match in matches:
        found += _inside(system, match, suffixes) if system.isdir(match) else [match]
    if not found or not pattern:
        fault = f"holds no {', '.join(suffixes)} file" if system.isdir(path) else "does not exist"
        raise MissingFileError(f"{pattern or repr(pattern)} {fault}")
    local = isinstance(system, LocalFileSystem)
    # In natural order, part.2 before part.10, which is how Dask numbers what it writes.
    ordered = sorted(set(found), key=natural_sort_key)
    return [
        File(system, each, each if local else system.unstrip_protocol(each)) for each in ordered
    ]


def _inside(system: fsspec.AbstractFileSystem, folder: str, suffixes: Collection[str]) -> list[str]:
    def wanted(path: str) -> bool:
        steps = path.removeprefix(folder).split("/")
        hidden = any(step.startswith((".", "_")) for step in steps)  # such as Spark's _temporary
        return not hidden and path.lower().endswith(tuple(suffixes))

    return [path for path in system.find(folder) if wanted(path)]
