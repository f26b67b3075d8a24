"""Open the library and the queries that a command line names."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from sigsim.errors import InputError, MissingFileError
from sigsim.inputs.files import File, suffix_of
from sigsim.inputs.formats import FORMATS, read_files, unused_options
from sigsim.inputs.metadata_files import read_metadata
from sigsim.inputs.molecules import smiles_fault
from sigsim.inputs.options import Options
from sigsim.redaction import note_secrets
from sigsim.runtime.devices import Device, resolve_device
from sigsim.search.alignment import molecule_queries
from sigsim.search.options import ScoringOptions
from sigsim.steps.finding import Finder
from sigsim.steps.weights import read_weights
from sigsim.table.attach import attach
from sigsim.table.table import Table

log = logging.getLogger("sigsim")

OF_THE_METADATA = ("on", "sheet", "decimal", "encoding")  # as `with_metadata` names them
WITHOUT_RDKIT = "none is, without RDKit; install sigsim's extra 'chem'"

Queries = Sequence[File] | str  # files, or a SMILES


def storage_options(given: str | Mapping[str, Any] | None) -> Mapping[str, Any]:
    try:
        options = json.loads(given or "{}") if isinstance(given, str | None) else given
    except ValueError:
        options = None
    if not isinstance(options, Mapping):  # not shown, as it may hold a secret
        raise InputError('--storage-options takes a JSON object, such as {"anon": true}')
    note_secrets(storage_options=options)
    return options


def comma_list(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if not isinstance(given, str):
        return tuple(given or ())
    return tuple(name.strip() for name in given.split(",")) if given else ()


def scoring_options(asked: SimpleNamespace, *, weighted: bool = True) -> ScoringOptions:
    """Unless `weighted`, no file is read."""
    ours, theirs = map(
        read_weights, (asked.weights, asked.query_weights) if weighted else [None] * 2
    )
    return ScoringOptions(
        asked.metric, asked.alpha, asked.beta, ours, theirs, asked.max_lag, asked.absolute
    )


def given_options(asked: SimpleNamespace) -> Options:
    names = {field.name for field in fields(Options)} - {"library"}  # there, what is inherited
    given = {name: value for name, value in vars(asked).items() if name in names}
    given["signature"] = comma_list(asked.signature)
    return Options(**given)


def metadata_options(asked: SimpleNamespace) -> Options:
    given = {name: getattr(asked, f"metadata_{name}") for name in OF_THE_METADATA}
    for name, value in given.items():
        if value is not None and asked.metadata is None:
            raise InputError(f"--metadata-{name} goes with --metadata FILE")
    return Options(id=given.pop("on") or None, **given)


def open_library(files: Sequence[File], options: Options, asked: SimpleNamespace) -> Table:
    table = read_files(files, options, resolve_device(asked.device))
    if asked.metadata is not None:
        key, wanted = asked.metadata_on, metadata_options(asked)
        metadata = read_metadata(asked.metadata, wanted, storage_options(asked.storage_options))
        by_key = bool(metadata.key and table.has_ids if key is None else key)
        table = attach(table, metadata, by_key=by_key)
        log.info("joined %s %s", metadata.name, f"on {metadata.key!r}" if by_key else "by position")
    table = table if asked.where is None else table.where(asked.where)
    return table.normalize() if getattr(asked, "normalize", False) else table


def find_queries(asked: SimpleNamespace, find: Finder) -> Queries:
    if (text := asked.queries) is None:
        return asked.query_smiles
    if not isinstance(text, str) or suffix_of(text, FORMATS) or "://" in text:
        return find(text)
    if os.path.exists(text):
        return find(text)
    fault = smiles_fault(text) if find_spec("rdkit") else WITHOUT_RDKIT
    if text.strip("*") and not fault:  # brackets are a glob's too
        return text
    try:
        return find(text)
    except MissingFileError as error:
        raise InputError(f"{error}; nor is it a molecule ({fault})") from None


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
