"""SMILES files: a molecule a line, then perhaps its id and more fields. A header is optional."""

import re
from functools import partial

from sigsim.errors import NoRowsError
from sigsim.inputs.files import File
from sigsim.inputs.molecules import PARTITION_MOLECULES, SMILES_NAME, from_smiles
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents
from sigsim.inputs.text import roles
from sigsim.inputs.text.chunks import chunk_bytes, filled_lines, mean_line_bytes, read_head
from sigsim.inputs.text.contents import molecule_sheet
from sigsim.inputs.text.encoding import Text, with_text
from sigsim.inputs.text.grid import Grid
from sigsim.inputs.text.header import Header
from sigsim.inputs.text.sheet import Sheet
from sigsim.inputs.text.tabular import Tabular, surveyed_slabs
from sigsim.table.metadata import require_distinct

CHUNK_BYTES = 1 << 24
FIRST_FIELD = re.compile(r"(\S*(?: \|[^|]*\|(?!\S))?)\s*(.*)", re.DOTALL)  # with any CXSMILES part


class _Smiles(Tabular):
    def __init__(self, width: int, named: bool) -> None:
        super().__init__(width, None)
        self._fields = partial(_named_fields if named else _fields, width=width)

    def split(self, data: bytes) -> Grid:
        lines, numbers = filled_lines(data)
        return Grid.of(
            (number, (cells := self._fields(line)) + [""] * (self._width - len(cells)))
            for number, line in zip(numbers.tolist(), lines.to_pylist(), strict=True)
            if not line.startswith("#")
        )


def _fields(line: str, width: int) -> list[str]:
    """The SMILES ends at any space, and the id only at a tab."""
    head, *others = [cell.strip() for cell in line.rstrip().split("\t", width - 1)]
    smiles, name = FIRST_FIELD.findall(head)[0]
    return [smiles, name, *others] if name else [smiles, *others]


def _named_fields(line: str, width: int) -> list[str]:
    """Under a header. Of only two fields, the second may have spaces."""
    if "\t" in line.strip(" "):
        return [cell.strip() for cell in line.split("\t")]
    first, rest = FIRST_FIELD.findall(line.strip())[0]
    return [first, rest] if width == 2 else [first, *rest.split()]


def read_smi(file: File, options: Options) -> Contents:
    sheet = with_text(file, options.encoding, partial(_sheet, options))
    labels = sheet.labels
    require_distinct(labels.values(), file.name)
    place = roles.smiles_place(sheet, options)
    id = roles.id_column(sheet, options)
    if id is None:
        id = next((each for each in labels if each != place), None)
    return molecule_sheet(sheet, place, from_smiles, id, options)


def _sheet(options: Options, text: Text) -> Sheet:
    start, lines = read_head(text)
    filled = [(n, line) for n, line in enumerate(lines) if line.strip() and line[0] != "#"]
    if not filled:
        raise NoRowsError(f"{text.file.name} holds no molecules")
    first_line, first = filled[0]
    names = [cell.strip() for cell in first.strip().split("\t" if "\t" in first.strip() else None)]
    if named := any(SMILES_NAME.fullmatch(name) or name == options.smiles for name in names):
        first_line += 1
    else:
        fields = max(len(_fields(line, line.count("\t") + 2)) for _, line in filled)
        width, has_ids = max(2, fields), fields > 1
        names = ["smiles", DEFAULT_ID * has_ids, *(f"field_{n}" for n in range(3, width + 1))]
    start += len("".join(lines[:first_line]).encode())
    names += [""] * (len(names) < 2)  # so that a name further down is not lost
    step = chunk_bytes(options, mean_line_bytes(text, start), CHUNK_BYTES, PARTITION_MOLECULES)
    slabs, _ = surveyed_slabs(text, start, first_line + 1, step, _Smiles(len(names), named))
    return Sheet(text.file.name, Header(tuple(names), 0), slabs, "\t", [])
