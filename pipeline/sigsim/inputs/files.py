"""Turn paths, globs, folders and URLs into files that any worker can open."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, TypeAlias
from urllib.parse import urlsplit
from uuid import uuid4

import fsspec
from dask.utils import natural_sort_key
from fsspec.implementations.local import LocalFileSystem

from sigsim.errors import InputError, MissingFileError
from sigsim.inputs import compression
from sigsim.inputs.spool import spooled
from sigsim.inputs.web import explaining_requests
from sigsim.redaction import note_secrets, public_name, redacted

Path: TypeAlias = str | os.PathLike[str]

LIBRARY_SUFFIX = ".sigs"
MANIFEST = "_manifest.json"
# What the kinds of file system say of a file's version. Other details vary with how they are asked.
VERSION_DETAILS = ("ETag", "etag", "generation", "Content-MD5", "Digest", "mtime", "created")
HIDDEN = (".", "_", "~$")  # in a folder, as Spark's _temporary and Excel's lock files are
NAMED_ONLY = (".txt",)  # in a folder, such a file is more likely a note


class File(NamedTuple):
    """A file, or a library's folder."""

    system: fsspec.AbstractFileSystem
    path: str
    name: str  # as messages show it, so without credentials
    suffix: str = ""  # of its format, in lower case
    compression: str | None = None
    seeks: bool = True  # a plain web server sends only whole files
    stamp: tuple[str, ...] = ()  # its size, then what tells its version, when it was found
    token: str = ""  # keeps a spool from serving a later file of the same name

    def __repr__(self) -> str:
        return f"File({self.name!r})"  # a worker logs a failed task's arguments

    @property
    def protocols(self) -> tuple[str, ...]:
        protocol = self.system.protocol
        return (protocol,) if isinstance(protocol, str) else tuple(protocol)

    @property
    def lasting_name(self) -> str:
        """The same from any working folder."""
        return self.path if self.local else self.name

    @property
    def local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @property
    def readable_by_path(self) -> bool:
        return self.local and not self.compression

    def open(self) -> IO[bytes]:
        """The contents, unpacked."""
        return spooled(_blocks, self) if self.compression or not self.seeks else self.open_raw()

    def open_raw(self, *, read_ahead: bool = True) -> IO[bytes]:
        """read_ahead: as fsspec does by default; on S3, 50 MB beyond each request."""
        options: dict[str, Any] = {} if self.seeks else {"block_size": 0}
        if not read_ahead and self.system.async_impl:
            options["cache_type"] = "none"
        with self._opening():
            return self.system.open(self.path, "rb", **options)

    def read_raw(self, most: int | None = None) -> bytes:
        """From its start, in one request."""
        with self._opening():
            return self.system.cat_file(self.path, *(() if most is None else (0, most)))

    def size(self) -> int:
        with self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    def inside(self, name: str) -> File:
        path, shown = f"{self.path}/{name}", f"{self.name.rstrip('/')}/{name}"
        return File(self.system, path, shown, seeks=self.seeks, token=self.token)

    def is_same(self, other: File) -> bool:
        """Through links too. Neither need exist."""
        if not (self.local and other.local):
            return (self.protocols, self.path) == (other.protocols, other.path)
        try:
            return os.path.samefile(self.path, other.path)
        except OSError:
            return os.path.realpath(self.path) == os.path.realpath(other.path)

    def exists(self) -> bool:
        """fsspec's own takes any failure, such as the network's, for a no."""
        try:
            self.current_stamp()
        except MissingFileError:
            return False
        return True

    def current_stamp(self) -> tuple[str, ...]:
        with self._opening():
            self.system.invalidate_cache(self.path)
            details = self.system.info(self.path)
        return tuple(str(details[key]) for key in ("size", *VERSION_DETAILS) if key in details)

    def changed(self) -> InputError:
        return InputError(f"{self.name} has changed since it was opened")

    def require_writable(self, *, parents: bool) -> None:
        """As far as can be told beforehand. parents: the folders above it will be made."""
        if not self.local:
            try:
                if "s3" in self.protocols:
                    self.system.info(self.path.partition("/")[0])
            except FileNotFoundError:
                fault = "the bucket does not exist"
                raise InputError(f"{self.name} cannot be written: {fault}") from None
            except PermissionError:  # a policy may allow only what is under a prefix
                pass
            return
        folder = self.path if os.path.isdir(self.path) else os.path.dirname(self.path)
        while parents and not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        if not os.path.isdir(folder):
            raise InputError(f"{self.name} cannot be written: the folder {folder} does not exist")
        if not os.access(folder, os.W_OK):
            raise InputError(f"{self.name} cannot be written: its folder denies permission")

    def probed(self) -> File:
        """With all that its first bytes tell. A library's manifest speaks for its parts."""
        if self.suffix == LIBRARY_SUFFIX:
            return self._replace(seeks=_seeks(self.inside(MANIFEST)), token=uuid4().hex)
        file = self._replace(seeks=_seeks(self), stamp=self.current_stamp(), token=uuid4().hex)
        if file.suffix != ".zip" and _plain_path(file).lower().endswith(".zip"):
            return file._replace(compression="zip")
        if file.local or not file.seeks:
            with file.open_raw() as stream:
                mark = stream.read(compression.MARK_BYTES)
        else:  # a stream would fetch megabytes ahead
            mark = file.read_raw(compression.MARK_BYTES)
        return file._replace(compression=compression.method_of(mark))

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            with explaining_requests(self.name):
                yield
        except (FileNotFoundError, NotADirectoryError):
            raise MissingFileError(f"{self.name} cannot be opened: it does not exist") from None
        except PermissionError as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror or error}") from None


def suffix_of(path: str, suffixes: Collection[str]) -> str:
    """Which of the suffixes the name ends in, perhaps before that of a compression."""
    stem, last = os.path.splitext(path.rstrip("/").lower())
    inner = os.path.splitext(stem)[1] if last in compression.SUFFIXES else ""
    # sourmash's collections are named so; they are no packed library, and no single sketch.
    if last == ".zip" and inner in (".sig", LIBRARY_SUFFIX):
        inner = ""
    return next((each for each in (inner, last) if each in suffixes), "")


def find_files(
    paths: Path | Sequence[Path],
    suffixes: Collection[str],
    storage_options: Mapping[str, Any] | None,
) -> list[File]:
    given: Sequence[Any] = paths if isinstance(paths, list | tuple) else [paths]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("read takes a path or a list of paths; see from_array and from_frame")
    files = [f for path in given for f in _expand(os.fspath(path), suffixes, storage_options or {})]
    for index, file in enumerate(files):
        if not (suffix := file.suffix or suffix_of(_plain_path(file), suffixes)):
            known = ", ".join(suffixes)
            raise InputError(f"{file.name} is of no known format; names end in {known}")
        files[index] = file._replace(suffix=suffix).probed()
    return files


def located(url: str, storage_options: Mapping[str, Any] | None) -> File:
    """Whether or not it exists."""
    note_secrets(url, storage_options)
    name = public_name(url)
    try:
        if "\0" in url:
            raise ValueError("no name can hold a null character")
        if "://" not in url:  # or fsspec would take a::b for a chain of file systems
            return File(LocalFileSystem(), LocalFileSystem._strip_protocol(url), name)
        system, path = fsspec.url_to_fs(url, **storage_options or {})
    except (ValueError, ImportError) as error:
        extra = "; install sigsim's s3 extra" if "s3fs" in str(error) else ""
        raise InputError(redacted(f"{name} cannot be opened: {error}{extra}")) from None
    return File(system, path, name)


def _expand(url: str, suffixes: Collection[str], options: Mapping[str, Any]) -> list[File]:
    file = located(url, options)
    file.system.invalidate_cache()  # of what an earlier call listed
    with explaining_requests(file.name):
        if _on_the_web(file) and file.path.rstrip("/").lower().endswith(LIBRARY_SUFFIX):
            folder = file._replace(path=file.path.rstrip("/"))
            if folder.inside(MANIFEST).exists():  # few servers answer for the folder itself
                return [folder]
        # On the web, `isfile` takes any failure for a no.
        if file.system.isfile(file.path) or (_on_the_web(file) and file.exists()):
            return [file]
        return _matches(file, suffixes)


def _matches(given: File, suffixes: Collection[str]) -> list[File]:
    """Of a folder or a glob."""
    system, path, pattern, *_ = given
    if system.isdir(path) and _is_library(system, path):
        return [File(system, path.rstrip("/"), pattern, LIBRARY_SUFFIX)]
    try:
        matches = [path] if system.isdir(path) else system.glob(path)
    except ValueError as error:
        raise InputError(f"{pattern} is not a valid glob: {error}") from None
    found: dict[str, str] = {}
    for match in matches:
        found |= _inside(system, match, suffixes) if system.isdir(match) else {match: ""}
    if not found or not pattern:
        fault = f"holds no {', '.join(suffixes)} file" if system.isdir(path) else "does not exist"
        raise MissingFileError(f"{pattern or repr(pattern)} {fault}")
    named = str if isinstance(system, LocalFileSystem) else system.unstrip_protocol
    # In natural order, part.2 before part.10, which is how Dask numbers what it writes.
    return [
        File(system, each, public_name(named(each)), found[each])
        for each in sorted(found, key=natural_sort_key)
    ]


def _inside(
    system: fsspec.AbstractFileSystem, folder: str, suffixes: Collection[str]
) -> dict[str, str]:
    """Paths and their suffixes. A library counts as one: only its manifest knows its parts."""
    paths, found = system.find(folder), {}
    parents = {path.rpartition("/")[0] for path in paths}
    libraries = {parent for parent in parents if _is_library(system, parent)}
    for path in paths:
        if any(step.startswith(HIDDEN) for step in path.removeprefix(folder).split("/")):
            continue
        if (parent := path.rpartition("/")[0]) in libraries:
            found[parent] = LIBRARY_SUFFIX
        elif (suffix := suffix_of(path, suffixes)) and suffix not in NAMED_ONLY:
            found[path] = suffix
    return found


def _is_library(system: fsspec.AbstractFileSystem, folder: str) -> bool:
    folder = folder.rstrip("/")
    if folder.lower().endswith(LIBRARY_SUFFIX):
        return True
    manifest = f"{folder}/{MANIFEST}"  # of a renamed library, or of another program
    return system.isfile(manifest) and b"sigsim" in system.cat_file(manifest, 0, 64)


def _plain_path(file: File) -> str:
    return urlsplit(file.path).path if _on_the_web(file) else file.path


def _on_the_web(file: File) -> bool:
    return file.path.startswith(("http://", "https://"))


def _seeks(file: File) -> bool:
    if not _on_the_web(file):
        return True
    try:
        with (
            explaining_requests(file.name),
            file.system.open(file.path, "rb", cache_type="none") as stream,
        ):
            stream.seek(1)
            stream.read(1)
    except (InputError, FileNotFoundError):  # whoever opens it says so
        pass
    except ValueError:
        return False
    return True


def _blocks(file: File) -> Iterator[bytes]:
    # A zip file has its index at the end.
    whole = file._replace(compression=None) if file.compression == "zip" else None
    with whole.open() if whole else file.open_raw() as raw:
        yield from compression.unpacked_blocks(raw, file.compression, file.name)
