"""A library on a disk while one writer has it. Writers take turns, by a lock."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sigsim.errors import SigsimError
from sigsim.inputs.files import MANIFEST, File
from sigsim.library.manifest import PART_NAME, Manifest, Part
from sigsim.library.parts import RETIRED, retired_name
from sigsim.library.staging import RETIRED_SECONDS, STAGING, Staging
from sigsim.library.target import is_written
from sigsim.runtime.locks import LOCK, locked


class FolderWriting(Staging):
    def __init__(self, folder: File) -> None:
        super().__init__(folder)
        self._path = Path(folder.path)
        self._manifest_at_start = self._manifest_now()

    def commit(self, manifest: Manifest) -> None:
        manifest, moves = self.named(manifest)
        try:
            for source, name in moves.items():
                (self._path / source).replace(self._path / name)
        except FileNotFoundError:
            raise SigsimError(
                f"the workers must share the folder {self._path} with this process"
            ) from None
        draft = Path(self.staging.path, MANIFEST)
        with draft.open("wb") as stream:
            stream.write(manifest.to_json())
            stream.flush()
            os.fsync(stream.fileno())
        _sync(self._path)
        if self._manifest_now() != self._manifest_at_start:
            name = self.folder.name
            raise OSError(f"another writer changed {name}, so its file system has no locks")
        draft.replace(self._path / MANIFEST)
        with suppress(OSError):  # the write has succeeded, and the next one tidies up
            _sync(self._path)
            self.retire_all_but(manifest.parts)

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

    def _parts(self) -> list[Path]:
        return [path for path in self._path.iterdir() if PART_NAME.fullmatch(path.name)]

    def _manifest_now(self) -> bytes | None:
        path = self._path / MANIFEST
        return path.read_bytes() if path.exists() else None


@contextmanager
def writing_to_folder(folder: File) -> Iterator[FolderWriting]:
    path = Path(folder.path)
    existed = path.exists()
    with locked(path, "writer", folder.name):
        work = FolderWriting(folder)
        work.clear_unfinished()
        try:
            if not is_written(folder):
                work.require_empty(each.name for each in path.iterdir())
            Path(work.staging.path).mkdir()
            yield work
        finally:
            with suppress(OSError):
                work.clear_unfinished()
            if not is_written(folder):  # a first write that failed leaves nothing
                with suppress(OSError):
                    (path / LOCK).unlink()
                    if not existed:
                        path.rmdir()


def _sync(folder: Path) -> None:
    """Make its renames outlast a power cut. Windows cannot, and need not."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
