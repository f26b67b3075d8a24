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

import pyarrow.parquet as pq
import xxhash

from sigsim.errors import InputError
from sigsim.inputs.files import LIBRARY_SUFFIX, File, located
from sigsim.library.manifest import read_manifest
from sigsim.steps.publishing import replacing
from sigsim.steps.step import Step

PIECES = ".pieces"
PIECES_SECONDS = 7 * 24 * 3600  # after which no one is likely to come back for them


class Memory:
    def __init__(self, folder: Path, step: Step, settings: Mapping[str, Any]) -> None:
        """`folder` is the step's. `settings` are those that its result depends on."""
        outputs = {option: file.lasting_name for option, file in step.outputs.items()}
        others = step.inputs[len(step.files) :]
        names = [file.lasting_name for file in step.files]
        # The first half stays when the main inputs are only touched.
        self._kind = _digest([settings, outputs, names, _versions(others)])
        stem = folder / f"{self._kind}-{_digest(_versions(step.files))}"
        self._folder, self._step = folder, step
        self._file, self.pieces = stem.with_suffix(".json"), stem.with_suffix(PIECES)
        self._rejects = folder / f"{_digest(outputs['output'])}.parquet"
        self._record: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._record = json.loads(self._file.read_bytes())
        with suppress(OSError, ValueError):
            step.rejects.earlier = pq.read_table(self._rejects)

    @property
    def figures(self) -> dict[str, Any]:
        return self._record["figures"]

    @property
    def has_published(self) -> bool:
        """Or begun to, with these settings and inputs of these names."""
        return any(self._folder.glob(f"{self._kind}-*.json"))

    def is_done(self) -> bool:
        """With the outputs still as it left them."""
        try:
            return bool(self._record) and self._record["outputs"] == self._outputs(self.figures)
        except InputError:  # missing or damaged
            return False

    def begin(self, *, afresh: bool) -> None:
        self._folder.mkdir(exist_ok=True)
        for pieces in self._folder.glob(f"*{PIECES}"):
            touched = max(each.stat().st_mtime for each in (pieces, *pieces.iterdir()))
            if (afresh and pieces == self.pieces) or time.time() - touched > PIECES_SECONDS:
                shutil.rmtree(pieces)

    def note_publishing(self) -> None:
        if len(rejects := self._step.rejects.known()):
            with replacing(located(str(self._rejects), None)) as stream:
                pq.write_table(rejects, stream)
        else:
            self._rejects.unlink(missing_ok=True)
        self._save({})

    def note_done(self) -> None:
        self._save({"outputs": self._outputs(self._step.figures), "figures": self._step.figures})
        shutil.rmtree(self.pieces, ignore_errors=True)

    def _save(self, record: dict[str, Any]) -> None:
        with replacing(located(str(self._file), None)) as stream:
            stream.write(json.dumps(record).encode())

    def _outputs(self, figures: Mapping[str, Any]) -> list[str]:
        versions = []
        for file in self._step.outputs.values():
            if file.suffix != LIBRARY_SUFFIX:
                versions.append(_digest(file.current_stamp()))
                continue
            # Later batches leave this work as it is, unless it would replace them.
            last = None if self._step.asked.overwrite else max(figures["batches"], default=0)
            versions.append(_digest(read_manifest(file).batches[:last]))
        return versions


def _versions(files: Sequence[File]) -> list[tuple[str, Any]]:
    return [(file.lasting_name, _version(file)) for file in files]


def _version(file: File) -> Any:
    if file.suffix == LIBRARY_SUFFIX:
        return _digest(read_manifest(file).to_json().decode())
    # A size alone, which is all that some web servers give, does not show that it is the same.
    return file.stamp if file.stamp[1:] else uuid4().hex


def _digest(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, default=str, sort_keys=True).encode())
