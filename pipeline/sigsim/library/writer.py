"""Write a table as a library, or append it to one."""

import logging
import warnings
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from sigsim.errors import counted
from sigsim.inputs.assembly import assemble
from sigsim.inputs.files import File
from sigsim.inputs.options import Options
from sigsim.inputs.readers.library import library_contents, runs_of
from sigsim.library import digests
from sigsim.library.bucket import OvertakenError, writing_to_bucket
from sigsim.library.drafts import Drafter, Positions, merge
from sigsim.library.fitting import Fit, fit_appended, fit_new
from sigsim.library.folder import writing_to_folder
from sigsim.library.manifest import Batch, Manifest, Part, Source, read_manifest
from sigsim.library.parts import open_part, threads
from sigsim.library.target import check_target, is_written
from sigsim.runtime.devices import Device
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import mapped, tasks
from sigsim.table.sources import Needs
from sigsim.table.table import Table

log = logging.getLogger("sigsim")

MOST_ATTEMPTS = 10

# Told the inputs that had to be read, and whether they add rows. It may raise to keep those out.
Approval = Callable[[Sequence[str], bool], None]


class _Given(NamedTuple):
    name: str
    rows: int
    is_file: bool  # or a library; frames and arrays all have one name
    file_digest: str | None
    partitions: range
    positions: range | None


class _Addition(NamedTuple):
    sources: list[Source]
    drafts: list[Part]
    positions: int | None


class Written(NamedTuple):
    rows_read: int  # of the inputs that had to be
    rows_added: int
    batches: tuple[int, ...]  # that the inputs were added as, now or earlier


class _Holdings:
    """The sources that a library has. It remembers the batches of those that are asked for."""

    def __init__(self, manifest: Manifest) -> None:
        self._places = {
            digest: (batch.number, source.name)
            for batch in manifest.batches
            for source in batch.sources
            for digest in (source.file_digest, source.rows_digest)
            if digest
        }
        self._own, self._copied = set[int](), set[int]()

    def has(self, name: str, *digests: str | None) -> bool:
        """All of them."""
        found = [self._places[each] for each in digests if each in self._places]
        if not found or len(found) < len(digests):
            return False
        for number, added_as in found:
            (self._own if added_as == name else self._copied).add(number)
        return True

    def batches(self, *new: int) -> tuple[int, ...]:
        """A copy of an old file does not make that file's batch one of today's."""
        return tuple(sorted({*self._own, *new} or self._copied))


def write_library(
    table: Table,
    folder: File,
    *,
    append: bool,
    overwrite: bool,
    approve: Approval = lambda read, changing: None,
) -> Written:
    check_target(folder, append=append, overwrite=overwrite)
    for _ in range(MOST_ATTEMPTS - 1):
        try:
            return _write(table, folder, append, overwrite, approve)
        except OvertakenError:
            log.info("another writer has changed %s; starting again", folder.name)
    return _write(table, folder, append, overwrite, approve)


def fit_into(table: Table, folder: File, old: Manifest | None) -> Fit:
    return fit_appended(table, folder.name, old) if old else fit_new(table)


def _write(table: Table, folder: File, append: bool, overwrite: bool, approve: Approval) -> Written:
    with (writing_to_folder if folder.local else writing_to_bucket)(folder) as work:
        check_target(folder, append=append, overwrite=overwrite)  # another writer may be first
        old = read_manifest(folder) if append and is_written(folder) else None
        if old:
            # Or a source whose rows are lost would pass for one that it holds.
            list(threads().map(lambda part: open_part(folder, part).close(), old.parts))
            work.retire_all_but(old.parts)
        fit = fit_into(table, folder, old)
        manifest, held = fit.manifest, _Holdings(fit.manifest)
        given = _new_files(fit.table, held, append=append)
        added = _draft_new_sources(fit, given, held, work.staging)
        rows_read = sum(each.rows for each in given)
        approve([each.name for each in given], bool(added.sources))
        if old and not added.sources:
            log.info("%s is unchanged", folder.name)
            return Written(rows_read, 0, held.batches())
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
    size = counted(rows, "row")
    log.info("%s", f"wrote {size} as batch {batch.number}; {folder.name} has {total:,}")
    return Written(rows_read, rows, held.batches(batch.number))


def _draft_new_sources(
    fit: Fit, given: Sequence[_Given], held: _Holdings, staging: File
) -> _Addition:
    table, manifest = fit.table, fit.manifest
    number = len(manifest.batches) + 1
    drafter = Drafter(staging, manifest.schema, manifest.storage, fit.names, fit.places, number)
    partitions = table.source.partitions(Needs(tuple(table.schema.names), tuned=False))
    calls, position = [], manifest.positions
    for each in given:
        positions = None
        if position is not None and each.positions is not None:
            positions = Positions(each.positions.start, position)
            position += len(each.positions)
        calls += [(partial(drafter, positions), partitions[n]) for n in each.partitions]
    results = iter(compute(tasks("write", calls), gpu=table.device.gpu, host_bound=True))
    added = _Addition([], [], position)
    names = {source.name for source in manifest.sources}
    for each in given:
        parts, sums = zip(*islice(results, len(each.partitions)), strict=True)
        rows = sum(part.rows for part in chain(*parts))
        source = Source(each.name, rows, each.file_digest, digests.rows_digest(sums, rows))
        if held.has(source.name, source.rows_digest):
            message = f"the rows of {each.name} are in the library already, and are not added"
            if position is None:
                log.info("%s", message)
            else:  # without ids, they could be new rows that happen to be the same
                warnings.warn(message, stacklevel=5)
        elif rows:
            if each.is_file and source.name in names:
                again = "but with other contents or options, so all its rows are added now"
                warnings.warn(f"{source.name} was appended before, {again}", stacklevel=5)
            added.sources.append(source)
            added.drafts.extend(chain(*parts))
    return added


def _new_files(table: Table, held: _Holdings, *, append: bool) -> list[_Given]:
    """The inputs, without the files that the library is known to hold."""
    selection = table.selection
    if selection is not None and table.space.ksize:
        selection += (f"ksize={table.space.ksize}",)
    calls = [[partial(digests.file_digest, each.file, selection)] for each in table.inputs]
    paths, found, stop = set[str](), [], 0
    for each, digest in zip(table.inputs, compute(tasks("digest", calls), gpu=False), strict=True):
        start, stop = stop, stop + len(each.lengths)
        path = each.file.path if each.file else each.name
        known = held.has(each.lasting_name, digest) or held.has(each.lasting_name, *each.sources)
        if known or (append and path in paths):
            log.info("%s is in the library already", each.name)
        else:
            name, is_file, partitions = each.lasting_name, each.file is not None, range(start, stop)
            found.append(_Given(name, each.rows, is_file, digest, partitions, each.positions))
            paths.add(path)
    return found


def _stored_differently(old: Manifest, new: Manifest) -> bool:
    """Other programs read the folder as one table, so all its parts share their columns."""
    empty = not any(part.rows for part in old.parts)
    return empty or old.stored_schema != new.stored_schema


def _redrafted(folder: File, old: Manifest, new: Manifest, staging: File) -> list[Part]:
    table = assemble([library_contents(folder, old, Options())], Options(), Device())
    names = {name: name for name in old.schema.names}
    drafter = partial(Drafter(staging, new.schema, new.storage, names, None), None)
    partitions = table.source.partitions(Needs(tuple(names), tuned=False))
    results = compute(mapped("write", drafter, partitions), gpu=False, host_bound=True)
    return [part for drafts in results for part in drafts.parts]


def _merged(drafts: Sequence[Part], manifest: Manifest, staging: File) -> list[Part]:
    """No drafts give one empty part, from which other programs can learn the columns."""
    runs, shared = runs_of(drafts) or [[]], (manifest.storage, manifest.stored_schema, staging)
    calls = [[partial(merge, run, *shared)] for run in runs if len(run) != 1]
    merged = iter(compute(tasks("merge-parts", calls), gpu=False, host_bound=True))
    return [run[0] if len(run) == 1 else next(merged) for run in runs]
