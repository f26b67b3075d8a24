"""Graphs, maps, clusters and models of a table. `__all__` is public, and submodules are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sigsim.ml.clusters import cluster
from sigsim.ml.diversity import pick_diverse
from sigsim.ml.graphs import knn, threshold_graph
from sigsim.ml.least_squares import gradient
from sigsim.ml.maps import embed

if TYPE_CHECKING:
    from sigsim.ml.bayes import MultinomialNB
    from sigsim.ml.landmark_models import LandmarkClassifier, LandmarkRegressor
    from sigsim.ml.neighbour_models import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
    )
    from sigsim.ml.ridge import Ridge

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LandmarkClassifier",
    "LandmarkRegressor",
    "MultinomialNB",
    "Ridge",
    "cluster",
    "embed",
    "gradient",
    "knn",
    "pick_diverse",
    "threshold_graph",
]

# The estimators are loaded on first use, since scikit-learn takes a second to import.
_HOMES = {
    "KNeighborsClassifier": "neighbour_models",
    "KNeighborsRegressor": "neighbour_models",
    "KNeighborsTransformer": "neighbour_models",
    "LandmarkClassifier": "landmark_models",
    "LandmarkRegressor": "landmark_models",
    "MultinomialNB": "bayes",
    "Ridge": "ridge",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sigsim.ml' has no attribute {name!r}")
    return getattr(import_module(f"sigsim.ml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
