"""What each command does, whether it is typed or is a step of a job."""

from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sigsim.steps.finding import Pending
    from sigsim.steps.step import Step

# Imported on first use: a search should not wait for scikit-learn.
_CLASSES = {
    "build": ("building", "Building"),
    "info": ("building", "Describing"),
    "search": ("searching", "Searching"),
    "neighbors": ("searching", "Neighbors"),
    "cluster": ("stages", "Clustering"),
    "embed": ("stages", "Embedding"),
    "pick": ("stages", "Picking"),
}


def step_of(command: str, options: dict[str, Any], pending: "Pending" = ()) -> "Step":
    module, name = _CLASSES[command]
    return getattr(import_module(f"{__name__}.{module}"), name)(SimpleNamespace(**options), pending)
