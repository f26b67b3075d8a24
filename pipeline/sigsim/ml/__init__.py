"""Graphs, maps, clusters and models of a table. `__all__` is public, and submodules are private."""

from sigsim.ml.bayes import MultinomialNB
from sigsim.ml.clusters import cluster
from sigsim.ml.diversity import pick_diverse
from sigsim.ml.graphs import knn, threshold_graph
from sigsim.ml.landmark_models import LandmarkClassifier, LandmarkRegressor
from sigsim.ml.least_squares import gradient
from sigsim.ml.maps import embed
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


def __dir__() -> list[str]:
    return __all__
