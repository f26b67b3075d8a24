"""Fingerprint molecules with RDKit, where their partition is loaded."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from sigsim.errors import InputError, listed, require_package, shortened
from sigsim.inputs.fingerprints import Fingerprint, chosen_fingerprint
from sigsim.inputs.layout import Layout
from sigsim.inputs.options import PARTITION_BYTES, Options
from sigsim.inputs.pieces import Contents, Loaded, Piece
from sigsim.table.metadata import to_arrow
from sigsim.table.space import Form
from sigsim_kernels.blocks import Csr
from sigsim_kernels.encode import ALWAYS_PACKED_WIDTH
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.hashed import hashed_rows

PARTITION_MOLECULES = 1 << 14  # a few seconds of RDKit's time
SMILES_NAME = re.compile(r"((canonical|isomeric)[ _-]?)?smiles", re.IGNORECASE)
GENERATORS = {
    "morgan": "GetMorganGenerator",
    "atom-pairs": "GetAtomPairGenerator",
    "rdkit": "GetRDKitFPGenerator",
}

_logging = Lock()  # RDKit's log is switched off for the whole process

Features = dict[int, int]
Parser = Callable[[Any], Any]  # from text to a molecule, or `ValueError`


@dataclass(frozen=True)
class MoleculeLayout(Layout):
    """`signature` is a column of SMILES, which stays among the metadata."""

    fingerprint: Fingerprint

    @property
    def row_bytes(self) -> int:
        return PARTITION_BYTES // PARTITION_MOLECULES

    def contents(self, name: str, pieces: Sequence[Piece]) -> Contents:
        return molecule_contents(name, self.fingerprint, self.schema, self.id, pieces)

    def require_like(self, schema: pa.Schema, rows: int) -> None:
        """Anything but text is refused row by row."""

    def loaded(self, frame: Any, metadata: pa.Table) -> Loaded:
        name = self.signature[0]
        matrix, faults = fingerprints(to_arrow(frame[name], name), self.fingerprint, from_smiles)
        return Loaded(len(frame), matrix, metadata, faults=faults)


def smiles_column(names: Iterable[str], source: str) -> str | None:
    found = [name for name in names if SMILES_NAME.fullmatch(name)]
    if len(found) > 1:
        raise InputError(f"{source} has the columns {listed(found)}; set smiles to one of them")
    return found[0] if found else None


def fingerprint_for(options: Options, source: str) -> Fingerprint:
    require_package("rdkit", "chem", source)
    return chosen_fingerprint(options, source)


def molecule_contents(
    name: str, fingerprint: Fingerprint, schema: pa.Schema, id: str | None, pieces: Sequence[Piece]
) -> Contents:
    narrow_bits = fingerprint.bits and fingerprint.width <= ALWAYS_PACKED_WIDTH
    dtype, form = np.uint8 if fingerprint.bits else np.uint32, Form.SPARSE
    form = Form.BITS if narrow_bits else form
    return Contents(
        name, fingerprint.space, np.dtype(dtype), form, schema, id, pieces, molecules=True
    )


def fingerprints(
    texts: pa.Array, fingerprint: Fingerprint, parse: Parser
) -> tuple[Csr, list[BadRowError]]:
    """A molecule that cannot be read gets a fault, and an empty row."""
    from rdkit import rdBase

    features_of, faults = _maker(fingerprint), []
    ids, counts, starts = array("Q"), array("I"), array("q", [0])
    with _logging, rdBase.BlockLogs():
        for row, text in enumerate(texts.to_pylist()):
            try:
                features = features_of(parse(text))
            except (ValueError, RuntimeError) as error:
                faults.append(BadRowError(row, " ".join(str(error).split())))
            else:
                ids.extend(features)
                counts.extend(features.values())
            starts.append(len(ids))
    return hashed_rows(np.array(ids), np.array(counts), np.array(starts), fingerprint.width), faults


def from_smiles(text: object) -> Any:
    from rdkit import Chem

    if not isinstance(text, str | None):
        raise ValueError(f"{shortened(text)} is not a SMILES")
    if not (text := (text or "").strip()):
        raise ValueError("the SMILES is missing")

    def parse(*, sanitize: bool) -> Any:
        settings: Any = Chem.SmilesParserParams()
        # Left to itself, RDKit takes whatever follows a space for a name.
        settings.parseName, settings.sanitize, settings.removeHs = False, sanitize, sanitize
        readable = text.isascii() and text.isprintable()  # it stops at anything else, too
        return Chem.MolFromSmiles(text, settings) if readable else None

    return _parsed(parse, f"the SMILES {shortened(text)}")


def smiles_fault(text: str) -> str | None:
    from rdkit import rdBase

    try:
        with _logging, rdBase.BlockLogs():
            from_smiles(text)
    except ValueError as error:
        return str(error)
    return None


def from_mol_block(text: str | None) -> Any:
    from rdkit import Chem

    def parse(*, sanitize: bool) -> Any:
        return Chem.MolFromMolBlock(text or "", sanitize=sanitize, removeHs=sanitize)

    return _parsed(parse, "the molecule")


def _parsed(parse: Callable[..., Any], subject: str) -> Any:
    from rdkit import Chem

    if (molecule := parse(sanitize=True)) is None:
        raw = parse(sanitize=False)
        problems = [] if raw is None else Chem.DetectChemistryProblems(raw)
        cause = problems[0].Message() if problems else "its syntax is wrong"
        raise ValueError(f"RDKit cannot parse {subject}: {cause}")
    if not molecule.GetNumAtoms():
        raise ValueError(f"{subject} has no atoms")
    return molecule


def _maker(fingerprint: Fingerprint) -> Callable[[Any], Features]:
    from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

    if fingerprint.family == "maccs":
        keys, shift = rdMolDescriptors.GetMACCSKeysFingerprint, 167 - fingerprint.width
        return lambda molecule: {bit - shift: 1 for bit in keys(molecule).GetOnBits()}
    settings: dict[str, Any] = {} if fingerprint.unfolded else {"fpSize": fingerprint.width}
    if fingerprint.radius is not None:
        settings["radius"] = fingerprint.radius
    generator = getattr(rdFingerprintGenerator, GENERATORS[fingerprint.family])(**settings)
    if fingerprint.bits:
        return lambda molecule: dict.fromkeys(generator.GetFingerprint(molecule).GetOnBits(), 1)
    count = generator.GetCountFingerprint
    count = generator.GetSparseCountFingerprint if fingerprint.unfolded else count
    return lambda molecule: count(molecule).GetNonzeroElements()
