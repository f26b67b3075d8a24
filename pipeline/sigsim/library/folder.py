"""A library's folder while one writer has it.

Parts are written in a staging folder, and then moved in. They count for nothing until the manifest,
which is replaced in one step, names them. So a writer may stop at any point.
"""

from __future__ import annotations

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import dask
import fsspec
from filelock import FileLock, Timeout
from fsspec.implementations.local import LocalFileSystem

from sigsim.errors import InputError, SigsimError
from sigsim.inputs.files import LIBRARY_SUFFIX, MANIFEST, File
from sigsim.library.manifest import PART_NAME, Manifest, Part
from sigsim.library.parts import RETIRED, retired_name

log = logging.getLogger("sigsim")

LOCK = "_lock"
STAGING = "_staging-"
LOCK_SECONDS = 600
POLL_SECONDS = 0.05
RETIRED_SECONDS = 3600  # that readers of a replaced version have to finish


def locate(path: str | os.PathLike[str]) -> File:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"write takes a path, not {type(path).__name__}")
    name = os.fspath(path)
    if fsspec.core.split_protocol(name)[0] not in (None, "file", "local"):
        advice = "write it to a local or mounted folder, and copy that, the manifest last"
        raise InputError(f"{name} cannot be written safely, as it has no locks; {advice}")
    system = LocalFileSystem()
    folder = File(system, system._strip_protocol(name), name, LIBRARY_SUFFIX)
    place = Path(folder.path)
    if place.suffix.lower() != LIBRARY_SUFFIX and not (place / MANIFEST).exists():
        raise InputError(f"a library's name ends in {LIBRARY_SUFFIX}, and {name!r} does not")
    if place.exists() and not place.is_dir():
        raise InputError(f"{name} is a file, but a library is a folder")
    if not place.parent.is_dir():
        raise InputError(f"{name} cannot be written: the folder {place.parent} does not exist")
    if not os.access(place if place.exists() else place.parent, os.W_OK):
        raise InputError(f"{name} cannot be written: permission denied")
    return folder


def is_written(folder: File) -> bool:
    return Path(folder.path, MANIFEST).exists()


class Writing:
    def __init__(self, folder: File) -> None:
        self._name, self._path, self._writer = folder.name, Path(folder.path), uuid4().hex[:12]
        self.staging = self._path / f"{STAGING}{self._writer}"
        self._manifest_at_start = self._manifest_now()

    def commit(self, manifest: Manifest) -> None:
        """Its parts that are still drafts get their names, in the order of their rows."""
        parts = tuple(
            part if PART_NAME.fullmatch(part.file) else self._moved_in(part, number)
            for number, part in enumerate(manifest.parts)
        )
        draft = self.staging / MANIFEST
        with draft.open("wb") as stream:
            stream.write(manifest._replace(parts=parts).to_json())
            stream.flush()
            os.fsync(stream.fileno())
        _sync(self._path)
        if self._manifest_now() != self._manifest_at_start:
            raise OSError(f"another writer changed {self._name}, so its file system has no locks")
        draft.replace(self._path / MANIFEST)
        with suppress(OSError):  # the write has succeeded, and the next one tidies up
            _sync(self._path)
            self.retire_all_but(parts)

    def retire_all_but(self, parts: tuple[Part, ...]) -> None:
        current = {part.file for part in parts}
        for path in self._parts():
            if path.name not in current:
                (self._path / RETIRED).mkdir(exist_ok=True)
                os.utime(path)
                path.replace(self._path / retired_name(path.name))
        for path in (self._path / RETIRED).glob("part-*.old"):
            if time.time() - path.stat().st_mtime > RETIRED_SECONDS:
                path.unlink()

    def clear_unfinished(self) -> None:
        """Remove what writers left that never got to their manifest."""
        manifest = self._manifest_now() or b""
        for staging in self._path.glob(f"{STAGING}*"):
            writer = staging.name.removeprefix(STAGING)
            if writer.encode() not in manifest:
                for path in self._parts():
                    if path.name.endswith(f"-{writer}.parquet"):
                        path.unlink()
            shutil.rmtree(staging, ignore_errors=True)

    def require_empty(self) -> None:
        if others := [path.name for path in self._path.iterdir() if path.name[0] not in "._"]:
            fault = f"has no {MANIFEST}, but holds {others[0]!r}, so it is left alone"
            raise InputError(f"{self._name} {fault}; write to a new or empty folder")

    def _parts(self) -> list[Path]:
        return [path for path in self._path.iterdir() if PART_NAME.fullmatch(path.name)]

    def _moved_in(self, part: Part, number: int) -> Part:
        name = f"part-{number:08}-{self._writer}.parquet"
        try:
            (self.staging / part.file).replace(self._path / name)
        except FileNotFoundError:
            raise SigsimError(
                f"the workers must share the folder {self._path} with this process"
            ) from None
        return part._replace(file=name)

    def _manifest_now(self) -> bytes | None:
        path = self._path / MANIFEST
        return path.read_bytes() if path.exists() else None


@contextmanager
def writing(folder: File) -> Iterator[Writing]:
    path = Path(folder.path)
    existed = path.exists()
    with _locked(folder):
        work = Writing(folder)
        work.clear_unfinished()
        try:
            if not is_written(folder):
                work.require_empty()
            work.staging.mkdir()
            yield work
        finally:
            with suppress(OSError):
                work.clear_unfinished()
            if not is_written(folder):  # a first write that failed leaves nothing
                with suppress(OSError):
                    (path / LOCK).unlink()
                    if not existed:
                        path.rmdir()


@contextmanager
def _locked(folder: File) -> Iterator[None]:
    """The system releases the lock if its holder is killed."""
    lock, waiting = FileLock(Path(folder.path, LOCK)), False
    seconds = float(dask.config.get("sigsim.lock-timeout", LOCK_SECONDS))
    deadline = time.monotonic() + seconds
    while True:
        Path(folder.path).mkdir(exist_ok=True)  # each time, as a failed first write removes it
        with suppress(Timeout, FileNotFoundError):
            lock.acquire(timeout=0)
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"another writer has held {folder.name} for {seconds:g} s")
        if not waiting:
            log.info("waiting for another writer of %s", folder.name)
        waiting = True
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _sync(folder: Path) -> None:
    """Make its renames outlast a power cut. Windows cannot, and need not."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
