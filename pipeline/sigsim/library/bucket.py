"""A library on S3, which has neither locks nor renames, while one writer works on it.

Writers do not wait. The manifest is replaced only if it is still the one that the writer began
with, so of several at once one wins, and the others start again.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sigsim.errors import InputError
from sigsim.inputs.files import MANIFEST, File
from sigsim.library.manifest import PART_NAME, Manifest
from sigsim.library.parts import RETIRED, retired_name, threads
from sigsim.library.staging import RETIRED_SECONDS, STAGING, Staging

ONE_REQUEST_BYTES = 1 << 31  # an upload in parts would not carry the condition


class OvertakenError(OSError):
    """Another writer committed first."""


class BucketWriting(Staging):
    def __init__(self, folder: File) -> None:
        super().__init__(folder)
        self._system = folder.system
        self._tag = self._tag_now()
        self._in_doubt = False  # parts or the manifest were sent, and may yet arrive
        self._succeeded = False

    def begin(self) -> None:
        if self._tag is None:
            names = {name.split("/")[0] for name in self._listing()}
            self.require_empty(n for n in names if f"{STAGING}{_writer_of(n)}" not in names)
        probe = self.staging.inside("probe").path
        self._system.pipe_file(probe, b"")
        for condition in ({"mode": "create"}, {"IfMatch": '"another"'}):
            with suppress(OSError):
                self._system.pipe_file(probe, b"", **condition)
                fault = "its server ignores the conditions that keep two writers apart"
                raise InputError(f"{self.folder.name} cannot be written safely: {fault}")

    def commit(self, manifest: Manifest) -> None:
        (manifest, moves), self._in_doubt = self.named(manifest), True
        _each(lambda move: self._system.cp_file(*map(self._path, move)), moves.items())
        # Whoever wrote these began before this commit, so their own commit can only fail.
        earlier = self._listing()
        condition = {"mode": "create"} if self._tag is None else {"IfMatch": self._tag}
        try:
            text, path = manifest.to_json(), self._path(MANIFEST)
            self._system.pipe_file(path, text, chunksize=ONE_REQUEST_BYTES, **condition)
        except OSError:
            if not self._committed():  # a repeat of a request that did arrive is refused
                raise
        self._succeeded = True
        with suppress(Exception):  # the write has succeeded, and the next one tidies up
            self._tidy(earlier, {part.file for part in manifest.parts})

    def overtaken(self) -> bool:
        return self._tag_now() != self._tag and not self._committed()

    def clear_own(self) -> None:
        if self._in_doubt and not self._succeeded and self._tag_now() == self._tag:
            return
        names, keep = self._listing(), self._succeeded or self._committed()
        self._remove(name for name in names if _writer_of(name) == self.writer and not keep)
        self._remove(name for name in names if name.startswith(f"{STAGING}{self.writer}/"))

    def _tidy(self, listing: dict[str, Any], current: set[str]) -> None:
        replaced = [name for name in listing if PART_NAME.fullmatch(name) and name not in current]
        _each(self._retire, replaced)
        self._remove(
            name
            for name, details in listing.items()
            if name.startswith(STAGING)
            or (name.startswith(f"{RETIRED}/part-") and _age(details) > RETIRED_SECONDS)
        )

    def _retire(self, name: str) -> None:
        with suppress(FileNotFoundError):  # the writer that lost has removed it
            self._system.cp_file(self._path(name), self._path(retired_name(name)))
            self._system.rm_file(self._path(name))

    def _remove(self, names: Iterable[str]) -> None:
        _each(self._system.rm_file, map(self._path, names))

    def _path(self, name: str) -> str:
        return self.folder.inside(name).path

    def _listing(self) -> dict[str, Any]:
        self._system.invalidate_cache()
        found = self._system.find(self.folder.path, detail=True)
        self._system.invalidate_cache()
        # With nothing in it, the folder may be listed itself.
        inside = (path for path in found if path.startswith(self._path("")))
        return {name: found[path] for path in inside if (name := path[len(self._path("")) :])}

    def _tag_now(self) -> str | None:
        self._system.invalidate_cache()
        try:
            return self._system.info(self._path(MANIFEST))["ETag"]
        except FileNotFoundError:
            return None

    def _committed(self) -> bool:
        try:
            return self.writer.encode() in self._system.cat_file(self._path(MANIFEST))
        except FileNotFoundError:
            return False


@contextmanager
def writing_to_bucket(folder: File) -> Iterator[BucketWriting]:
    work = BucketWriting(folder)
    try:
        work.begin()
        yield work
    except Exception as error:
        if work.overtaken():  # the winner may have removed our drafts, so any error can follow
            raise OvertakenError(f"other writers keep changing {folder.name}") from error
        raise
    finally:
        with suppress(Exception):
            work.clear_own()


def _writer_of(name: str) -> str | None:
    return name.removesuffix(".parquet")[-12:] if PART_NAME.fullmatch(name) else None


def _age(details: dict[str, Any]) -> float:
    return time.time() - details["LastModified"].timestamp()


def _each(function: Callable[[Any], object], given: Iterable[Any]) -> None:
    list(threads().map(function, given))
