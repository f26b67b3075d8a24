"""Write a table as a library, or append it to one."""

import logging
import os
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from sigsim.errors import InputError
from sigsim.inputs.assembly import assemble
from sigsim.inputs.files import File
from sigsim.inputs.options import Options
from sigsim.inputs.readers.library import library_contents, runs_of
from sigsim.library import digests
from sigsim.library.drafts import Drafter, Positions, merge
from sigsim.library.fitting import Fit, fit_appended, fit_new
from sigsim.library.folder import is_written, locate, writing
from sigsim.library.manifest import Batch, Manifest, Part, Source, read_manifest
from sigsim.library.parts import open_part
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import compute
from sigsim.table.sources import Needs, task
from sigsim.table.table import Table

log = logging.getLogger("sigsim")


class _Given(NamedTuple):
    name: str
    file_digest: str | None
    partitions: range
    positions: range | None


class _Addition(NamedTuple):
    sources: list[Source]
    drafts: list[Part]
    positions: int | None


def check_target(path: str | os.PathLike[str], *, append: bool, overwrite: bool) -> File:
    if append and overwrite:
        raise InputError("choose append or overwrite, not both")
    folder = locate(path)
    if is_written(folder) and not (append or overwrite):
        raise InputError(f"{folder.name} exists; append to it, or overwrite it")
    return folder


def write_library(
    table: Table, path: str | os.PathLike[str], *, append: bool, overwrite: bool
) -> None:
    folder = check_target(path, append=append, overwrite=overwrite)
    with writing(folder) as work:
        check_target(path, append=append, overwrite=overwrite)  # another writer may have come first
        old = read_manifest(folder) if append and is_written(folder) else None
        if old:
            for part in old.parts:  # or a source whose rows are lost would pass for one it holds
                open_part(folder, part).close()
            work.retire_all_but(old.parts)
        fit = fit_appended(table, folder.name, old) if old else fit_new(table)
        given = _new_files(fit.table, fit.manifest, append=append)
        added, manifest = _draft_new_sources(fit, given, work.staging), fit.manifest
        if old and not added.sources:
            log.info("%s is unchanged", folder.name)
            return
        fit.warn()
        kept, drafts = manifest.parts, added.drafts
        if old and _stored_differently(old, manifest):
            kept, drafts = (), _redrafted(folder, old, manifest, work.staging) + drafts
        now = datetime.now(UTC).isoformat(timespec="seconds")
        batch = Batch(len(manifest.batches) + 1, now, tuple(added.sources))
        parts = (*kept, *_merged(drafts, manifest, work.staging))
        batches = (*manifest.batches, batch)
        work.commit(manifest._replace(positions=added.positions, batches=batches, parts=parts))
    rows, total = sum(each.rows for each in added.sources), sum(part.rows for part in parts)
    log.info("%s", f"wrote {rows:,} rows as batch {batch.number}; {folder.name} has {total:,}")


def _draft_new_sources(fit: Fit, given: Sequence[_Given], staging: Path) -> _Addition:
    table, manifest = fit.table, fit.manifest
    number = len(manifest.batches) + 1
    drafter = Drafter(staging, manifest.schema, manifest.storage, fit.names, fit.places, number)
    partitions = table.source.partitions(Needs(tuple(table.schema.names), tuned=False))
    tasks, position = [], manifest.positions
    for each in given:
        positions = None
        if position is not None and each.positions is not None:
            positions = Positions(each.positions.start, position)
            position += len(each.positions)
        tasks += [
            task("write", partial(drafter, positions), partitions[n]) for n in each.partitions
        ]
    results = iter(compute(tasks, gpu=table.device.gpu, host_bound=True))
    added = _Addition([], [], position)
    known = {source.rows_digest for source in manifest.sources}
    names = {source.name for source in manifest.sources}
    for each in given:
        parts, sums = zip(*islice(results, len(each.partitions)), strict=True)
        rows = sum(part.rows for part in chain(*parts))
        source = Source(each.name, rows, each.file_digest, digests.rows_digest(sums, rows))
        if source.rows_digest in known:
            message = f"the rows of {each.name} are in the library already, and are not added"
            if position is None:
                log.info("%s", message)
            else:  # without ids, they could be new rows that happen to be the same
                warnings.warn(message, stacklevel=4)
        elif rows:
            if source.file_digest and source.name in names:
                again = "but with other contents or options, so all its rows are added now"
                warnings.warn(f"{source.name} was appended before, {again}", stacklevel=4)
            added.sources.append(source)
            added.drafts.extend(chain(*parts))
    return added


def _new_files(table: Table, manifest: Manifest, *, append: bool) -> list[_Given]:
    """The inputs, without the files that the library is known to hold."""
    selection = [*table.selection, *([f"ksize={table.space.ksize}"] if table.space.ksize else [])]
    tasks = [task("digest", partial(digests.file_digest, i.file, selection)) for i in table.inputs]
    known = {source.file_digest for source in manifest.sources} - {None}
    held = {source.rows_digest for source in manifest.sources}
    paths, found, stop = set[str](), [], 0
    for each, digest in zip(table.inputs, compute(tasks, gpu=False), strict=True):
        start, stop = stop, stop + len(each.lengths)
        name = _lasting_name(each.file) if each.file else each.name
        path = each.file.path if each.file else each.name
        own_rows = each.sources and each.sources <= held
        if digest in known or own_rows or (append and path in paths):
            log.info("%s is in the library already", each.name)
        else:
            found.append(_Given(name, digest, range(start, stop), each.positions))
            paths.add(path)
    return found


def _lasting_name(file: File) -> str:
    """The same from any working folder, and without a URL's password or signed query."""
    return file.path if file.local else re.sub(r"(?<=://)[^/]*@|\?.*", "", file.name)


def _stored_differently(old: Manifest, new: Manifest) -> bool:
    """Other programs read the folder as one table, so all its parts share their columns."""
    empty = not any(part.rows for part in old.parts)
    return empty or old.stored_schema != new.stored_schema


def _redrafted(folder: File, old: Manifest, new: Manifest, staging: Path) -> list[Part]:
    table = assemble([library_contents(folder, old, Options())], Options(), Device())
    names = {name: name for name in old.schema.names}
    drafter = partial(Drafter(staging, new.schema, new.storage, names, None), None)
    partitions = table.source.partitions(Needs(tuple(names), tuned=False))
    results = compute(
        [task("write", drafter, part) for part in partitions], gpu=False, host_bound=True
    )
    return [part for drafts in results for part in drafts.parts]


def _merged(drafts: Sequence[Part], manifest: Manifest, staging: Path) -> list[Part]:
    """No drafts give one empty part, from which other programs can learn the columns."""
    runs, shared = runs_of(drafts) or [[]], (manifest.storage, manifest.stored_schema, staging)
    tasks = [task("merge-parts", partial(merge, run, *shared)) for run in runs if len(run) != 1]
    merged = iter(compute(tasks, gpu=False, host_bound=True))
    return [run[0] if len(run) == 1 else next(merged) for run in runs]
