"""The JSON record of a run. docs/jobs.md describes its keys."""

from __future__ import annotations

import json
import platform
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sigsim
from sigsim.jobs.failures import Failure, failure_of
from sigsim.jobs.keys import spelled
from sigsim.redaction import public_name, redacted
from sigsim.terminal import timestamp

if TYPE_CHECKING:
    from sigsim.steps.step import Step

LIBRARIES = (
    *("dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "rdkit", "sklearn", "umap"),
    *("cudf", "cuml", "cupy", "dask_cuda"),
)


@dataclass
class Entry:
    """Of one step."""

    name: str
    command: str
    status: str = "not run"
    seconds: float | None = None
    step: Step | None = None

    @contextmanager
    def running(self, step: Step) -> Iterator[None]:
        self.status, self.step, start = "running", step, time.monotonic()
        try:
            yield
            self.status = "done" if self.status == "running" else self.status
        except BaseException as error:
            self.status = failure_of(error).status
            raise
        finally:
            self.seconds = round(time.monotonic() - start, 3)

    def described(self) -> dict[str, Any]:
        own: dict[str, Any] = {"name": self.name, "command": self.command, "status": self.status}
        own["seconds"] = self.seconds
        if self.step is None:
            return own
        given = vars(self.step.asked).items()
        options = {
            spelled(name): value
            for name, value in given
            if value is not None and value is not False and name != "storage_options"
        }
        outputs = [file.lasting_name for file in self.step.outputs.values()]
        return {**own, **self.step.figures, "outputs": outputs, "options": options}


class Report:
    def __init__(self, command: str) -> None:
        self.command, self._started, self._start = command, timestamp(), time.monotonic()
        self.job: str | None = None
        self.cluster: dict[str, Any] | None = None
        self.entries: list[Entry] = []

    def as_json(self, status: str, failure: Failure | None = None) -> bytes:
        steps = [entry.described() for entry in self.entries]
        for step in steps:
            step["status"] = status if step["status"] == "running" else step["status"]
        devices = {step.get("device") for step in steps if step["status"] != "unchanged"}
        ended, modules = status != "running", dict(sys.modules)
        fields = {
            "status": status,
            "exit_status": (failure.exit_status if failure else 0) if ended else None,
            "error": failure and redacted(failure.message),
            "command": self.command,
            "job": self.job,
            "host": platform.node(),
            "started": self._started,
            "finished": timestamp() if ended else None,
            "seconds": round(time.monotonic() - self._start, 3),
            "versions": {"sigsim": sigsim.__version__, "python": platform.python_version()}
            | {n: getattr(modules[n], "__version__", None) for n in LIBRARIES if n in modules},
            "device": next((name for name in ("gpu", "cpu") if name in devices), None),
            "cluster": self.cluster,
            "steps": steps,
        }
        return json.dumps(_without_secrets(fields), indent=1).encode() + b"\n"


def _without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_secrets(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    if isinstance(value, float) and not abs(value) < float("inf"):  # which JSON lacks
        return str(value)
    return value if isinstance(value, int | float | None) else public_name(str(value))
