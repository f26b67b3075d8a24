"""The one file that says what a library holds."""

from __future__ import annotations

import base64
import json
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from sigsim.errors import InputError, MissingFileError
from sigsim.inputs.files import MANIFEST, File
from sigsim.library.storage import Storage
from sigsim.table.space import FeatureSpace, Form

FORMAT = "sigsim-library"
VERSION = 1
BATCH = "batch"
PART_NAME = re.compile(r"part-[0-9]{8}-[0-9a-f]{12}\.parquet")


class NewerFormatError(InputError):
    pass


class Part(NamedTuple):
    file: str
    rows: int
    bytes: int
    signature_bytes: int  # once decoded
    checksums: tuple[str, ...]


class Source(NamedTuple):
    """What is remembered of an input, so that it is not appended twice."""

    name: str
    rows: int
    file_digest: str | None
    rows_digest: str


class Batch(NamedTuple):
    number: int
    time: str
    sources: tuple[Source, ...]


class Manifest(NamedTuple):
    space: FeatureSpace
    storage: Storage
    schema: pa.Schema  # the id, then the metadata and the batch
    positions: int | None  # where they serve as ids: the next one
    normalized: bool
    declared_packed: bool
    batches: tuple[Batch, ...] = ()
    parts: tuple[Part, ...] = ()

    @property
    def stored_schema(self) -> pa.Schema:
        return pa.schema([*self.schema, *self.storage.fields])

    @property
    def sources(self) -> list[Source]:
        return [source for batch in self.batches for source in batch.sources]

    def to_json(self) -> bytes:
        storage = self.storage
        fields = {
            "format": FORMAT,
            "version": VERSION,
            "id": self.schema.names[0],
            "positions": self.positions,
            "signature": {
                "form": storage.form,
                "dtype": storage.dtype.name,
                "columns": storage.columns,
                "normalized": self.normalized,
                "packed_queries": self.declared_packed,
            },
            "arrow_schema": base64.b64encode(self.schema.serialize()).decode(),
            "batches": [
                batch._asdict() | {"sources": [each._asdict() for each in batch.sources]}
                for batch in self.batches
            ],
            "parts": [part._asdict() for part in self.parts],
            "space": self.space._asdict(),
        }
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode() + b"\n"


def read_manifest(folder: File) -> Manifest:
    file = folder.inside(MANIFEST)
    try:
        text = file.read_raw()  # not as a stream, since a writer may replace it
    except MissingFileError:
        fault = "it is no library, or its first write did not finish"
        raise MissingFileError(f"{folder.name} has no {MANIFEST}: {fault}") from None
    try:
        fields = json.loads(text)
        if fields["format"] == FORMAT and fields["version"] > VERSION:
            raise NewerFormatError(
                f"{folder.name} has version {fields['version']} of the library format, and this "
                f"sigsim reads up to version {VERSION}; upgrade sigsim"
            )
        if fields.pop("checksum") != _checksum(fields):
            raise ValueError("its checksum does not match")
        return _from_version_1(fields)
    except NewerFormatError:
        raise
    except (ValueError, LookupError, TypeError, OSError, RecursionError) as error:
        raise InputError(f"{file.name} is damaged ({type(error).__name__}: {error})") from None


def _checksum(fields: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _from_version_1(fields: dict[str, Any]) -> Manifest:
    space, signature = FeatureSpace(**fields["space"]), fields["signature"]
    space = space._replace(names=space.names and tuple(space.names), scaled=tuple(space.scaled))
    form, dtype = Form(signature["form"]), np.dtype(signature["dtype"])
    parts = tuple(
        Part(**part | {"checksums": tuple(part["checksums"])}) for part in fields["parts"]
    )
    if not parts or not all(PART_NAME.fullmatch(part.file) for part in parts):
        raise ValueError("its parts are not named as parts are")
    return Manifest(
        space,
        Storage(form, dtype, space.width, tuple(signature["columns"])),
        pa.ipc.read_schema(pa.py_buffer(base64.b64decode(fields["arrow_schema"]))),
        fields["positions"],
        signature["normalized"],
        signature["packed_queries"],
        tuple(
            Batch(**batch | {"sources": tuple(Source(**each) for each in batch["sources"])})
            for batch in fields["batches"]
        ),
        parts,
    )
