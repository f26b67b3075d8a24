"""What a job remembers of a step's work, under a digest of its settings and inputs.

Deleting any of it only costs time.
"""

import json
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from sigsim.errors import InputError
from sigsim.inputs.files import LIBRARY_SUFFIX, File, located
from sigsim.library.manifest import read_manifest
from sigsim.redaction import public_name
from sigsim.steps.publishing import replacing
from sigsim.steps.step import Step

PIECES = ".pieces"
PIECES_SECONDS = 7 * 24 * 3600  # after which no one is likely to come back for them


class Memory:
    def __init__(
        self, folder: Path, step: Step, settings: Mapping[str, Any], inputs: Sequence[File]
    ) -> None:
        """`folder` is the step's. A change of the `settings` or `inputs` makes it other work."""
        outputs = [file.lasting_name for file in step.outputs.values()]
        self._folder, self._step = folder, step
        self._stem = folder / digest_of([settings, versions_of(inputs), outputs])
        self.pieces = folder / f"{digest_of([self._stem.name, versions_of(step.inputs)])}{PIECES}"
        self._record: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            record = json.loads(self._stem.with_suffix(".json").read_bytes())
            if record["rejected"]:
                step.known_rejected = pq.read_table(self._stem.with_suffix(".parquet"))
            self._record = record

    @property
    def figures(self) -> dict[str, Any]:
        return self._record["figures"]

    @property
    def began_publishing(self) -> bool:
        """And was then cut short, so the outputs may be this work's."""
        return bool(self._record) and self._record["outputs"] is None

    def is_done(self) -> bool:
        """With the outputs still as it left them."""
        if not self._record or self.began_publishing:
            return False
        try:
            return self._record["outputs"] == self._output_versions(self.figures)
        except InputError:  # missing or damaged
            return False

    def begin(self, *, afresh: bool) -> None:
        self._folder.mkdir(exist_ok=True)
        for pieces in self._folder.glob(f"*{PIECES}"):
            touched = max(each.stat().st_mtime for each in (pieces, *pieces.iterdir()))
            if (afresh and pieces == self.pieces) or time.time() - touched > PIECES_SECONDS:
                shutil.rmtree(pieces)

    def note_publishing(self) -> None:
        """An append that has committed will not read its rows again, so the bad ones are kept."""
        if len(rejected := self._step.rejected()):
            with replacing(located(str(self._stem.with_suffix(".parquet")), None)) as stream:
                pq.write_table(rejected, stream)
        self._save(None, rejected)

    def note_done(self) -> None:
        self._save(self._output_versions(self._step.figures), self._step.rejected())
        shutil.rmtree(self.pieces, ignore_errors=True)

    def _save(self, outputs: list[str] | None, rejected: pa.Table) -> None:
        record = {"outputs": outputs, "rejected": len(rejected), "figures": self._step.figures}
        with replacing(located(str(self._stem.with_suffix(".json")), None)) as stream:
            stream.write(json.dumps(record).encode())

    def _output_versions(self, figures: Mapping[str, Any]) -> list[str]:
        versions = []
        for file in self._step.outputs.values():
            if file.suffix == LIBRARY_SUFFIX:  # later batches leave this work as it is
                last = max(figures["batches"], default=0)
                versions.append(digest_of(read_manifest(file).batches[:last]))
            else:
                versions.append(digest_of(file.current_stamp()))
        return versions


def versions_of(files: Sequence[File]) -> list[tuple[str, Any]]:
    return [(file.lasting_name, _version(file)) for file in files]


def digest_of(value: Any) -> str:
    """A new password or a newly signed URL changes nothing."""
    words = json.dumps(value, default=str, sort_keys=True, indent=0)
    return xxhash.xxh3_128_hexdigest(public_name(words).encode())


def _version(file: File) -> Any:
    if file.suffix == LIBRARY_SUFFIX:
        return digest_of(read_manifest(file).to_json().decode())
    # A size alone, which is all that some web servers give, does not show that it is the same.
    return file.stamp if file.stamp[1:] else uuid4().hex
