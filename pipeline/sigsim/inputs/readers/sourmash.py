"""sourmash's sketches, by sourmash: a JSON file, or a zip collection of them."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, NoRowsError, is_transient, listed, require_package
from sigsim.inputs import compression
from sigsim.inputs.files import File
from sigsim.inputs.hashed import hashed_matrix
from sigsim.inputs.limits import read_document, require_document_size
from sigsim.inputs.options import PARTITION_BYTES, Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents, Loaded, Piece
from sigsim.runtime.devices import Device
from sigsim.runtime.tasks import call_all
from sigsim.table.partition import Origin
from sigsim.table.sources import Needs
from sigsim.table.space import SCALED, FeatureSpace, Form
from sigsim_kernels.arrays import running_starts
from sigsim_kernels.blocks import HASHED_WIDTH, Csr

MEMBER = re.compile(r"\.sig(\.gz)?(_[0-9]+)?$", re.IGNORECASE)  # a repeat gets a number
MEMBERS_A_TASK = 256
HASHES_A_PARTITION = PARTITION_BYTES // 64  # sourmash hands them over as Python objects
SCHEMA = pa.schema(
    [(name, pa.large_string()) for name in (DEFAULT_ID, "name", "filename")]
    + [(SCALED, pa.int64()), ("n_hashes", pa.int64()), ("has_abundance", pa.bool_())]
)


class _Sketch(NamedTuple):
    """Its first fields are the table's columns."""

    md5: str
    name: str | None
    filename: str | None
    scaled: int  # 0 for a MinHash of a fixed size
    hashes: int
    has_abundance: bool
    ksize: int
    kind: str
    member: str | None  # of a zip file
    place: int  # within its JSON


def read_sourmash(file: File, options: Options) -> Contents:
    require_package("sourmash", "bio", file.name)
    batches: list[Sequence[str | None]] = [[None]]
    if file.suffix == ".zip":
        with _archive(file) as archive:
            names = [each.filename for each in compression.members_of(archive)]
        if not (members := [name for name in names if MEMBER.search(name)]):
            raise InputError(f"{file.name} is no sourmash collection; it holds {listed(names)}")
        batches = [members[n : n + MEMBERS_A_TASK] for n in range(0, len(members), MEMBERS_A_TASK)]
    found = call_all("survey", [partial(_describe, file, batch) for batch in batches])
    sketches = _chosen([sketch for batch in found for sketch in batch], options, file.name)
    pieces, first = [], 0
    for part in _partitioned(sketches, options):
        pieces.append(Piece(partial(_load, file, part), Origin(file.name, first), len(part)))
        first += len(part)
    scaled = tuple(sorted({sketch.scaled for sketch in sketches}))
    space = FeatureSpace(HASHED_WIDTH, None, sketches[0].kind, sketches[0].ksize, scaled)
    return Contents(file.name, space, np.dtype(np.int64), Form.SPARSE, SCHEMA, DEFAULT_ID, pieces)


def _chosen(sketches: Sequence[_Sketch], options: Options, name: str) -> list[_Sketch]:
    if not sketches:
        raise NoRowsError(f"{name} holds no sketch")
    sizes = sorted({each.ksize for each in sketches})
    space = options.library.space if options.library else FeatureSpace(HASHED_WIDTH)
    ksize = options.ksize or (space.ksize if space.ksize in sizes else None)
    if ksize is None and len(sizes) > 1:
        advice = f"the library's is {space.ksize}" if space.ksize else "set ksize (--ksize) to one"
        raise InputError(f"{name} has sketches of ksize {listed(sizes)}; {advice}")
    if not (kept := [each for each in sketches if ksize in (None, each.ksize)]):
        raise NoRowsError(f"{name} has no sketch of ksize {ksize}, only of {listed(sizes)}")
    kept = [each for each in kept if each.kind == space.fingerprint] or kept
    if len(kinds := sorted({each.kind for each in kept})) > 1:
        raise InputError(f"{name} mixes {listed(kinds)}; pick one with `sourmash sig extract`")
    if fixed := [each.md5 for each in kept if not each.scaled]:
        fault = "has a fixed number of hashes, which cannot be compared as sets"
        raise InputError(f"{name}: sketch {fixed[0]} {fault}; sketch it with scaled=1000, say")
    return kept


def _partitioned(sketches: Sequence[_Sketch], options: Options) -> Iterator[Sequence[_Sketch]]:
    """One JSON file is parsed whole, so only the user's `partition_rows` divides it."""
    start, hashes = 0, 0
    for number, sketch in enumerate(sketches):
        full = hashes > HASHES_A_PARTITION and sketch.member != sketches[number - 1].member
        if full or number - start == options.partition_rows:
            yield sketches[start:number]
            start, hashes = number, 0
        hashes += sketch.hashes
    yield sketches[start:]


def _describe(file: File, members: Sequence[str | None]) -> list[_Sketch]:
    return [
        _described(signature, member, place)
        for member, signatures in _parsed(file, members)
        for place, signature in enumerate(signatures)
    ]


def _described(signature: Any, member: str | None, place: int) -> _Sketch:
    sketch = signature.minhash
    return _Sketch(
        signature.md5sum(),
        signature.name or None,
        signature.filename or None,
        sketch.scaled,
        len(sketch),
        bool(sketch.track_abundance),
        sketch.ksize,
        f"sourmash {sketch.moltype} seed={sketch.seed}",
        member,
        place,
    )


def _load(file: File, sketches: Sequence[_Sketch], needs: Needs, device: Device) -> Loaded:
    columns = list(zip(*sketches, strict=True))[: len(SCHEMA)]
    metadata = pa.table([list(each) for each in columns], schema=SCHEMA).select(needs.columns)
    if not needs.signatures:
        return Loaded(len(sketches), None, metadata)
    groups = {member: list(each) for member, each in groupby(sketches, lambda s: s.member)}
    ids, counts = [], []
    for member, signatures in _parsed(file, list(groups)):
        for sketch in groups[member]:
            found = signatures[sketch.place : sketch.place + 1]
            if not found or _described(found[0], member, sketch.place) != sketch:
                raise file.changed()
            view = found[0].minhash.hashes
            hashes = getattr(view, "_data", view)  # the view looks each value up, in Python
            ids.append(np.fromiter(hashes, np.uint64, len(hashes)))
            counts.append(np.fromiter(hashes.values(), np.uint64, len(hashes)))
    starts = running_starts(np.array([len(each) for each in ids]))
    matrix = Csr(np.concatenate(counts), np.concatenate(ids), starts, HASHED_WIDTH)
    return Loaded(len(sketches), matrix, metadata, partial(hashed_matrix, width=HASHED_WIDTH))


@contextmanager
def _archive(file: File) -> Iterator[zipfile.ZipFile]:
    with file.open() as handle:
        try:
            yield zipfile.ZipFile(handle)
        except compression.UNPACKING_ERRORS as error:
            if is_transient(error):
                raise
            raise InputError(f"{file.name}: the zip file is cut off or damaged ({error})") from None


def _parsed(file: File, members: Sequence[str | None]) -> Iterator[tuple[str | None, list[Any]]]:
    if file.suffix != ".zip":
        with file.open() as handle:
            yield None, _signatures(read_document(handle, file.name), file.name)
        return
    with _archive(file) as archive:
        for member in members:
            name, entry = f"{file.name}, {member}", archive.getinfo(str(member))
            require_document_size(entry.file_size, name)
            with compression.open_member(archive, entry) as raw:
                method = compression.method_of(raw.peek(compression.MARK_BYTES))  # type: ignore[attr-defined]
                text = read_document(compression.OPENERS[method](raw), name)
            yield member, _signatures(text, name)


def _signatures(text: bytes, name: str) -> list[Any]:
    from sourmash.exceptions import SourmashError
    from sourmash.signature import load_signatures_from_json

    text = text.removeprefix(b"\xef\xbb\xbf").strip()
    if re.fullmatch(rb"\[\s*\]", text):
        return []
    # sourmash would take any other text for a path.
    if not text.startswith(b"[") or b"sourmash_signature" not in text:
        raise InputError(f"{name} is not a sourmash signature in JSON")
    try:
        signatures = list(load_signatures_from_json(text, do_raise=True))
        sketches = [each.minhash for each in signatures]
        _ = [each.ksize for each in sketches]  # sourmash checks a protein's only when asked
    except (SourmashError, ValueError, AssertionError) as error:
        raise InputError(f"{name}: the signature is cut off or damaged ({error})") from None
    # sourmash drops, without a word, what it cannot pair.
    hashes = sum(map(len, sketches))
    counted = sum(len(each) for each in sketches if each.track_abundance)
    if (_entries(text, b"mins"), _entries(text, b"abundances")) != (hashes, counted):
        raise InputError(f"{name}: a sketch's hashes and abundances do not pair off")
    return signatures


def _entries(text: bytes, key: bytes) -> int:
    lists = re.finditer(rb'"%b"\s*:\s*\[\s*+([^\]]++)' % key, text)
    return sum(text.count(b",", *each.span(1)) + 1 for each in lists)
