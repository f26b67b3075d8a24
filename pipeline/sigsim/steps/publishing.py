"""Files that appear whole or not at all, on a disk or at a URL."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from uuid import uuid4

import dask

from sigsim.errors import InputError
from sigsim.inputs.files import LIBRARY_SUFFIX, File, located

OBJECT_STORES = {"s3", "gs", "abfs"}  # where an upload is seen only once it is complete
CLAIM_SECONDS = 0.5  # a younger draft's writer may be about to claim it


def output_at(
    url: str, suffixes: Sequence[str], storage_options: Mapping[str, Any] | None = None
) -> File:
    file = located(url, storage_options)
    if (suffix := os.path.splitext(file.name)[1].lower()) not in suffixes:
        endings = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}" if suffixes[1:] else suffixes[0]
        raise InputError(f"the output {file.name} must end in {endings}")
    if "http" in file.protocols:
        raise InputError(f"the output {file.name} is on the web, which can only be read")
    return file._replace(suffix=suffix)


def check_output(file: File, inputs: Sequence[File], *, parents: bool = False) -> None:
    """Fail before the work, rather than after it. parents: the folders above it will be made."""
    if file.local and os.path.isdir(file.path):
        raise InputError(f"the output {file.name} is a folder")
    file.require_writable(parents=parents)
    folder = file._replace(path=os.path.dirname(file.path))
    if folder.path.lower().endswith(LIBRARY_SUFFIX) or any(folder.is_same(each) for each in inputs):
        raise InputError(f"the output {file.name} must not be inside a library")
    if any(file.is_same(each) for each in inputs):
        raise InputError(f"the output {file.name} is also an input")


def make_parents(file: File) -> None:
    if not OBJECT_STORES.intersection(file.protocols):
        file.system.makedirs(os.path.dirname(file.path), exist_ok=True)


@contextmanager
def replacing(file: File) -> Iterator[IO[bytes]]:
    with (_replacing_here if file.local else _uploading)(file) as stream:
        yield stream


@contextmanager
def _replacing_here(file: File) -> Iterator[IO[bytes]]:
    path = Path(file.path)
    _remove_abandoned_drafts(path)
    draft = Path(_draft_of(file.path))
    try:
        with draft.open("xb") as stream:
            _claim(stream)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if sys.platform == "win32":  # which renames no open file
                stream.close()
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _uploading(file: File) -> Iterator[IO[bytes]]:
    with TemporaryDirectory(dir=dask.config.get("temporary-directory", None)) as folder:
        with (draft := Path(folder, "draft")).open("wb") as stream:
            yield stream
        if OBJECT_STORES.intersection(file.protocols):
            file.system.put_file(str(draft), file.path)
        else:
            _upload_and_rename(str(draft), file)


def _upload_and_rename(source: str, file: File) -> None:
    draft = _draft_of(file.path)
    try:
        file.system.put_file(source, draft)
        file.system.mv(draft, file.path)
    except Exception:
        with suppress(Exception):  # the upload's own error matters more
            file.system.rm_file(draft)
        raise


def _draft_of(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name}.{uuid4().hex[:12]}.partial"


def _remove_abandoned_drafts(path: Path) -> None:
    """Those of writers that were killed."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.[0-9a-f]{{12}}\.partial")
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(path.parent)):
            with suppress(OSError), (draft := path.with_name(name)).open("r+b") as stream:
                if time.time() - draft.stat().st_mtime > CLAIM_SECONDS and _claim(stream):
                    draft.unlink()


def _claim(stream: IO[bytes]) -> bool:
    """Until it is closed, or this process ends. False if another has it, or there are no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
