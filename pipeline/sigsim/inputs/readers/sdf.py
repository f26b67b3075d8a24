"""SD files: a mol block, whose first line is its title, then data items, then `$$$$`."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from sigsim.errors import NoRowsError
from sigsim.inputs.files import File
from sigsim.inputs.molecules import PARTITION_MOLECULES, from_mol_block
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Contents
from sigsim.inputs.text import roles
from sigsim.inputs.text.cells import Cell, Profile, kinds_of_texts
from sigsim.inputs.text.chunks import SAMPLE_BYTES, Chunk, LineError, Records, chunk_bytes, survey
from sigsim.inputs.text.contents import molecule_sheet
from sigsim.inputs.text.encoding import Text, with_text
from sigsim.inputs.text.header import Header
from sigsim.inputs.text.sheet import Cells, Sheet, Slab
from sigsim.table.metadata import free_name
from sigsim_kernels.errors import BadRowError

CHUNK_BYTES = 1 << 25
MOST_TAGS = 4096
END = "$$$$"
RECORD_END = re.compile(r"^\$\$\$\$.*\n?", re.MULTILINE)
BLOCK_END = re.compile(r"^M  END.*\n?", re.MULTILINE)
ITEM = re.compile(r"^>[^<\n]*<([^\n]+)>[^>\n]*\n((?:[^\n]+\n?)*+)", re.MULTILINE)
BLOCK, TITLE = "\nblock", "\ntitle"  # no tag has a newline

Record = dict[str, str]


class _Molecules(Records):
    last_line = END.encode()

    def examine(self, data: bytes) -> tuple[int, dict[str, Profile]]:
        columns: dict[str, list[str]] = {}
        rows = 0
        for line, record, _ in _records(data):
            rows += 1
            for tag, value in record.items():
                columns.setdefault(tag, []).append("text" if tag == BLOCK else value)
            if len(columns) > MOST_TAGS:
                raise LineError(line, f"the file has more than {MOST_TAGS:,} different tags")
        kinds = {tag: kinds_of_texts(each) for tag, each in columns.items()}
        return rows, {tag: Profile.of(each[:, None]) for tag, each in kinds.items()}


def read_sdf(file: File, options: Options) -> Contents:
    sheet = with_text(file, options.encoding, partial(_sheet, options))
    id = roles.id_column(sheet, options)
    if id is None and sheet.profile.kinds_in([1]) != Cell.EMPTY:
        id = 1
    return molecule_sheet(sheet, 0, from_mol_block, id, options)


def _sheet(options: Options, text: Text) -> Sheet:
    with text.open() as stream:
        start, sample = stream.tell(), stream.read(SAMPLE_BYTES)
    record_bytes = len(sample) / max(1, sample.count(END.encode()))
    step = chunk_bytes(options, record_bytes, CHUNK_BYTES, PARTITION_MOLECULES)
    chunks = survey(text, start, 1, step, _Molecules())
    if not (tags := list(dict.fromkeys(tag for _, found in chunks for tag in found))):
        raise NoRowsError(f"{text.file.name} holds no molecules")
    absent, slabs = Profile.of(np.array([[Cell.EMPTY]], np.uint16)), []
    for chunk, found in chunks:
        columns = zip(*(found.get(tag, absent) for tag in tags), strict=True)
        profile = Profile(*map(np.concatenate, columns))
        slabs.append(Slab(partial(_load, chunk, tags), chunk.rows, chunk.origin(), profile))
    names = (BLOCK, free_name("title", "record", tags), *tags[2:])
    return Sheet(text.file.name, Header(names, 0), slabs, None, [])


def _records(data: bytes) -> Iterator[tuple[int, Record, str | None]]:
    """Each with its first line, from 0, and its fault if it has one."""
    *closed, last = RECORD_END.split(data.decode().replace("\r\n", "\n"))
    line = 0
    for number, text in enumerate([*closed, last]):
        if text.strip():
            end = BLOCK_END.search(text)
            cut = end.end() if end else len(text)
            record = {BLOCK: text[:cut], TITLE: text.partition("\n")[0].strip()}
            for tag, value in ITEM.findall(text, cut):
                value = value.rstrip("\n")
                record[tag] = f"{record[tag]}\n{value}" if tag in record else value
            # A .mol file has no closing line, and no data that could be cut off.
            whole = number < len(closed) or bool(end and not text[cut:].strip())
            fault = None if whole else f"the file is cut off: the record does not end in {END}"
            if BLOCK_END.search(text, cut):
                fault = f"it holds two molecules, with no {END} between them"
            yield line, record, fault
        line += text.count("\n") + 1


def _load(chunk: Chunk, tags: Sequence[str]) -> Cells:
    records = list(_records(chunk.read()))
    flat = pa.array([record.get(tag, "") for _, record, _ in records for tag in tags], pa.string())
    faults = [BadRowError(row, fault) for row, (*_, fault) in enumerate(records) if fault]
    lines = np.array([line for line, *_ in records], np.int32)
    return Cells(flat, len(tags), chunk.origin(lines), faults)
