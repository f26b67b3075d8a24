"""Where a library is to be written, and whether it can be."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sigsim.errors import InputError, require_flag
from sigsim.inputs.files import LIBRARY_SUFFIX, MANIFEST, File, located


def library_at(
    path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> File:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"write takes a path, not {type(path).__name__}")
    folder = located(os.fspath(path), storage_options)
    return folder._replace(path=folder.path.rstrip("/"), suffix=LIBRARY_SUFFIX)


def is_written(folder: File) -> bool:
    return folder.inside(MANIFEST).exists()


def check_target(folder: File, *, append: bool, overwrite: bool, parents: bool = False) -> None:
    """parents: the folders above it will be made."""
    name, place = folder.name, Path(folder.path)
    require_flag("append", append)
    require_flag("overwrite", overwrite)
    if append and overwrite:
        raise InputError("choose append or overwrite, not both")
    if not folder.local and "s3" not in folder.protocols:
        advice = "write it to S3, or to a local or mounted folder and copy that, the manifest last"
        raise InputError(f"{name} cannot be written safely, as it has no locks; {advice}")
    if folder.local and place.exists() and not place.is_dir():
        raise InputError(f"{name} is a file, but a library is a folder")
    folder.require_writable(parents=parents)
    written = is_written(folder)
    if place.suffix.lower() != LIBRARY_SUFFIX and not written:
        raise InputError(f"a library's name ends in {LIBRARY_SUFFIX}, and {name!r} does not")
    if written and not (append or overwrite):
        raise InputError(f"{name} exists; append to it, or overwrite it")
