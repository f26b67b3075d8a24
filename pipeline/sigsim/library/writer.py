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
from sigsim.library.drafts import Drafter, merge
from sigsim.library.fitting import Fit, fit_appended, fit_new
from sigsim.library.folder import is_written, locate, writing
from sigsim.library.manifest import Batch, Manifest, Part, Source, read_manifest
from sigsim.library.storage import Storage
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import compute, compute_to_the_end
from sigsim.table.sources import Needs, task
from sigsim.table.space import Form
from sigsim.table.table import Table

log = logging.getLogger("sigsim")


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
            work.retire_all_but(old.parts)
        fit = fit_appended(table, folder.name, old) if old else fit_new(table)
        added, manifest = _draft_new_sources(fit, work.staging), fit.manifest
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


def _draft_new_sources(fit: Fit, staging: Path) -> _Addition:
    table, manifest = fit.table, fit.manifest
    own_storage = Storage.planned(table.form, table.dtype, table.space.width, ())
    number = len(manifest.batches) + 1
    drafter = Drafter(
        staging, manifest.schema, manifest.storage, fit.names, fit.places, number, own_storage
    )
    selection = [*table.selection, *([f"ksize={table.space.ksize}"] if table.space.ksize else [])]
    hashing = [
        task("digest", partial(digests.file_digest, i.file, selection)) for i in table.inputs
    ]
    known = {digest for each in manifest.sources for digest in (each.file_digest, each.rows_digest)}
    known.discard(None)
    partitions = iter(table.source.partitions(Needs(tuple(table.schema.names), tuned=False)))
    pending, position = [], manifest.positions
    for given, file_digest in zip(table.inputs, compute(hashing, gpu=False), strict=True):
        own, shift = list(islice(partitions, len(given.lengths))), None
        if file_digest in known:
            log.info("%s is in the library already", given.name)
            continue
        if position is not None and given.positions is not None:
            shift, position = position - given.positions.start, position + len(given.positions)
        pending.append(
            (given, file_digest, [task("write", partial(drafter, shift), p) for p in own])
        )

    tasks = [each for *_, own in pending for each in own]
    results, added = (
        iter(compute_to_the_end(tasks, gpu=table.device.gpu)),
        _Addition([], [], position),
    )
    for given, file_digest, own in pending:
        parts, sums = zip(*islice(results, len(own)), strict=True)
        rows = sum(part.rows for part in chain(*parts))
        source = Source(
            _without_secrets(given.name),
            rows,
            file_digest,
            digests.rows_digest(sums, rows, table.space.names),
        )
        if source.rows_digest in known:
            log.info("the rows of %s are in the library already", given.name)
        elif rows:
            _warn_if_changed(source, manifest)
            added.sources.append(source)
            added.drafts.extend(chain(*parts))
    return added


def _without_secrets(name: str) -> str:
    """A URL may hold a password or a signed query."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", name) if "://" in name else name


def _warn_if_changed(source: Source, manifest: Manifest) -> None:
    if source.file_digest and any(each.name == source.name for each in manifest.sources):
        again = "but with other contents or options, so all its rows are added now"
        warnings.warn(f"{source.name} was appended before, {again}", stacklevel=5)


def _stored_differently(old: Manifest, new: Manifest) -> bool:
    """Other programs read the folder as one table, so all its parts share their columns."""
    widened = old.space.width != new.space.width and new.storage.form is not Form.SPARSE
    empty = not any(part.rows for part in old.parts)
    return widened or empty or old.stored_schema != new.stored_schema


def _redrafted(folder: File, old: Manifest, new: Manifest, staging: Path) -> list[Part]:
    table = assemble([library_contents(folder, old, Options())], Options(), Device())
    names = {name: name for name in old.schema.names}
    drafter = partial(Drafter(staging, new.schema, new.storage, names, None), None)
    partitions = table.source.partitions(Needs(tuple(names), tuned=False))
    results = compute_to_the_end([task("write", drafter, part) for part in partitions], gpu=False)
    return [part for drafts in results for part in drafts.parts]


def _merged(drafts: Sequence[Part], manifest: Manifest, staging: Path) -> list[Part]:
    """No drafts give one empty part, from which other programs can learn the columns."""
    runs, shared = runs_of(drafts) or [[]], (manifest.storage, manifest.stored_schema, staging)
    tasks = [task("merge-parts", partial(merge, run, *shared)) for run in runs if len(run) != 1]
    merged = iter(compute_to_the_end(tasks, gpu=False))
    return [run[0] if len(run) == 1 else next(merged) for run in runs]
