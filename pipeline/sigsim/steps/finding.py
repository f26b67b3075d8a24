"""Find a step's inputs, of which an earlier step may have yet to write some."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from fsspec.utils import glob_translate

from sigsim.errors import InputError
from sigsim.inputs.files import HIDDEN, File, find_files, located
from sigsim.inputs.formats import FORMATS

# What earlier steps have yet to write, each with a library that stands in for it, or None.
Pending = Sequence[tuple[File, File | None]]


class Finder:
    def __init__(self, storage_options: Mapping[str, Any], pending: Pending) -> None:
        self._storage, self.pending = storage_options, pending
        self._patterns: list[File] = []
        self.awaited: list[File] = []  # among the pending, those that were asked for
        self.complete = True  # unless one of those has nothing to stand in for it

    def __call__(
        self, given: str | Sequence[str], suffixes: Collection[str] = FORMATS
    ) -> list[File]:
        files = []
        for url in [given] if isinstance(given, str) else given:
            self._patterns.append(wanted := located(url, self._storage))
            coming = [each for each in self.pending if _covers(wanted, each[0])]
            self.awaited += [file for file, _ in coming]
            if not coming:
                files += find_files(url, suffixes, self._storage)
            elif (stand_in := coming[-1][1]) and wanted.is_same(coming[-1][0]):
                files.append(stand_in)
            else:
                self.complete = False
        return files

    def would_find(self, file: File) -> bool:
        """If it existed, by what has been asked for so far."""
        return any(_covers(pattern, file) for pattern in self._patterns)


def weights_file(path: Path) -> File:
    """Unread, since it may be a pipe. Without a stamp, a pipe never passes for unchanged."""
    file = located(str(path), None)
    if not file.exists() or path.is_dir():
        raise InputError(f"the weights in {path} cannot be read: there is no such file")
    return file._replace(stamp=file.current_stamp()) if path.is_file() else file


def _covers(pattern: File, file: File) -> bool:
    """Whether `find_files` would find it under that path, glob or folder."""
    if pattern.is_same(file):
        return True
    if pattern.protocols != file.protocols or file.suffix not in FORMATS:
        return False
    try:
        glob, path = glob_translate(pattern.path.rstrip("/")), file.path
    except ValueError:  # which `find_files` explains
        return False
    while not re.match(glob, path):
        path, slash, name = path.rpartition("/")
        if not slash or name.startswith(HIDDEN):
            return False
    return True
