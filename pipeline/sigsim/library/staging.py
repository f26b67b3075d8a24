"""What every writer of a library does, on a disk or in a bucket.

Parts are written in a staging folder, and then moved in. They count for nothing until the manifest,
which is replaced in one step, names them. So a writer may stop at any point.
"""

from collections.abc import Iterable
from uuid import uuid4

from sigsim.errors import InputError
from sigsim.inputs.files import MANIFEST, File
from sigsim.library.manifest import PART_NAME, Manifest, Part

STAGING = "_staging-"
RETIRED_SECONDS = 3600  # that readers of a replaced version have to finish


class Staging:
    def __init__(self, folder: File) -> None:
        self.folder, self.writer = folder, uuid4().hex[:12]
        self.staging = folder.inside(f"{STAGING}{self.writer}")

    def commit(self, manifest: Manifest) -> None:
        raise NotImplementedError

    def retire_all_but(self, parts: tuple[Part, ...]) -> None:
        """Without a commit, only a writer that holds a lock can tell which are unwanted."""

    def named(self, manifest: Manifest) -> tuple[Manifest, dict[str, str]]:
        """With names for its drafts, in the order of their rows; and the moves that this takes."""
        parts, moves = list(manifest.parts), {}
        for number, part in enumerate(parts):
            if not PART_NAME.fullmatch(part.file):
                name = f"part-{number:08}-{self.writer}.parquet"
                moves[f"{STAGING}{self.writer}/{part.file}"] = name
                parts[number] = part._replace(file=name)
        return manifest._replace(parts=tuple(parts)), moves

    def require_empty(self, names: Iterable[str]) -> None:
        if other := next((name for name in names if name[0] not in "._"), None):
            fault = f"has no {MANIFEST}, but holds {other!r}, so it is left alone"
            raise InputError(f"{self.folder.name} {fault}; write to a new or empty folder")
