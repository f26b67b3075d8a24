"""Open the library and the queries that a command line names."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sigsim.cli.options import READING, comma_list
from sigsim.cli.terminal import tell
from sigsim.cli.weights import read_weights
from sigsim.errors import InputError, MissingFileError
from sigsim.inputs.files import File, find_files, suffix_of
from sigsim.inputs.formats import FORMATS, read_files, unused_options
from sigsim.inputs.metadata_files import read_metadata
from sigsim.inputs.molecules import smiles_fault
from sigsim.inputs.options import Options
from sigsim.runtime.devices import Device, resolve_device
from sigsim.search.alignment import molecule_queries
from sigsim.search.options import ScoringOptions
from sigsim.table.attach import attach
from sigsim.table.table import Table

Queries = Sequence[File] | str  # files, or a SMILES


def storage_options(asked: SimpleNamespace) -> dict[str, Any]:
    try:
        options = json.loads(asked.storage_options or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):  # not shown, as it may hold a secret
        raise InputError('--storage-options takes a JSON object, such as {"anon": true}')
    return options


def files_named(paths: str | Sequence[str], asked: SimpleNamespace) -> list[File]:
    return find_files(paths, FORMATS, storage_options(asked))


def input_paths(asked: SimpleNamespace, files: Sequence[File]) -> list[Path]:
    """All that the command reads on this machine, and so must not write."""
    others = [each for each in (asked.weights, asked.query_weights, asked.metadata) if each]
    return [Path(each) for each in (*(file.path for file in files if file.local), *others)]


def scoring_options(asked: SimpleNamespace) -> ScoringOptions:
    ours, theirs = map(read_weights, (asked.weights, asked.query_weights))
    return ScoringOptions(
        asked.metric, asked.alpha, asked.beta, ours, theirs, asked.max_lag, asked.absolute
    )


def given_options(asked: SimpleNamespace) -> Options:
    given = {name: getattr(asked, name) for name in READING}
    given["signature"] = comma_list(asked.signature)
    return Options(**given)


def open_library(files: Sequence[File], options: Options, asked: SimpleNamespace) -> Table:
    table = read_files(files, options, resolve_device(asked.device))
    if asked.metadata is not None:
        wanted = Options(id=asked.metadata_on, sheet=asked.metadata_sheet)
        metadata = read_metadata(asked.metadata, wanted, storage_options(asked))
        by_key = asked.metadata_on is not None or bool(metadata.key and table.has_ids)
        table = attach(table, metadata, by_key=by_key)
        tell(f"joined {metadata.name} {f'on {metadata.key!r}' if by_key else 'by position'}")
    elif asked.metadata_on is not None or asked.metadata_sheet is not None:
        raise InputError("--metadata-on and --metadata-sheet go with --metadata FILE")
    return table if asked.where is None else table.where(asked.where)


def find_queries(asked: SimpleNamespace) -> Queries:
    if asked.queries is None:
        if asked.query_smiles is None:
            raise InputError("give the queries: --queries FILE, or --queries SMILES")
        return asked.query_smiles
    text = asked.queries
    if suffix_of(text, FORMATS) or "://" in text or os.path.exists(text) or not find_spec("rdkit"):
        return files_named(text, asked)
    if text.strip("*") and not smiles_fault(text):  # brackets are a glob's too
        return text
    try:
        return files_named(text, asked)
    except MissingFileError as error:
        raise InputError(f"{error}; nor is it a molecule ({smiles_fault(text)})") from None


def split_options(
    asked: SimpleNamespace, library: Sequence[File], queries: Queries
) -> tuple[Options, Options]:
    """An option that one side has no use for is meant for the other."""
    given = given_options(asked)
    if isinstance(queries, str):
        return given, Options(fingerprint=given.fingerprint, radius=given.radius)
    ours, theirs = unused_options(given, library), unused_options(given, queries)
    spared = {name: plain for name, plain in ours.items() if name not in theirs}
    spared.pop("step", None)
    theirs["step"] = None  # templates are never cut into windows
    formats = {FORMATS[file.suffix].read for file in library}
    if all(
        FORMATS[f.suffix].own_columns and FORMATS[f.suffix].read not in formats for f in queries
    ):
        theirs |= {name: None for name in ("id", "smiles") if name not in ours}
    if asked.query_smiles is not None:
        theirs |= {"signature": (), "counts": None, "kind": None, "smiles": asked.query_smiles}
    if asked.query_kind not in (None, given.kind):
        theirs |= {"kind": asked.query_kind or None, "counts": None}
    if asked.query_signature:
        theirs |= {"signature": comma_list(asked.query_signature), "smiles": None}
    for name in ("id", "counts", "sheet"):
        if (value := getattr(asked, f"query_{name}")) is not None:
            theirs[name] = value or None
    if asked.query_transpose is not None:
        theirs["transpose"] = asked.query_transpose
    return replace(given, **spared), replace(given, **theirs)  # type: ignore[arg-type]


def open_queries(queries: Queries, options: Options, library: Table) -> Table:
    if isinstance(queries, str):
        return molecule_queries(library.as_library(), [queries], options)
    return read_files(queries, replace(options, library=library.as_library()), Device())


def tell_skipped(*tables: Table) -> None:
    for table in tables:
        if table.skips and (count := len(table.skips.rows)):
            tell(f"skipped {count:,} row{'s' * (count != 1)} of {table.name}")
