"""Predict from each row's exact nearest neighbours among the training rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import dask.array as da
import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from sigsim.errors import checked_count, require_choice
from sigsim.ml.estimators import Classifier, Estimator, Regressor, rows_with, training_table
from sigsim.ml.graphs import nearest
from sigsim.ml.stages import as_blocks, require_rows, scoring_options
from sigsim.ml.targets import one_target
from sigsim.runtime.engine import active_client
from sigsim.table.table import Table

WEIGHTS = ("uniform", "distance", "similarity")


class _Neighbours(Estimator):
    n_neighbors: int
    metric: str
    metric_params: Mapping[str, Any] | None

    def _k(self) -> int:
        """How many neighbours to find. It checks the parameters that are read at a search."""
        return checked_count("n_neighbors", self.n_neighbors)

    def _checked_k(self, training: Table) -> int:
        """At the fit and at each search, since `set_params` may come between them."""
        require_rows(training, k := self._k(), f"n_neighbors={self.n_neighbors}")
        return k

    def _nearest(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return nearest(self._training, table, self._checked_k(self._training), self._options)

    def _hold(self, table: Table) -> None:
        self._checked_k(table)
        options = scoring_options(self.metric, self.metric_params)
        # Held on a cluster, the rows would tie the model to it.
        held = replace(table, reopen=None)
        self._training = held if active_client() else held.for_many_passes(())
        self._options = options
        self.n_samples_fit_ = table.rows
        self._remember(table)


class _Voting(_Neighbours):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "ruzicka",
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.metric, self.metric_params = metric, metric_params

    def _k(self) -> int:
        require_choice("weights", self.weights, WEIGHTS)
        return super()._k()

    def _votes(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """[row, rank]: the neighbours, and their shares of the vote."""
        rows, distances = self._nearest(table)
        votes = np.ones_like(distances)
        if self.weights == "distance":  # exact matches, where there are any, decide alone
            exact = distances == 0
            np.divide(1, distances, out=votes, where=~exact)
            votes = np.where(exact[:, :1], exact, votes)
        elif self.weights == "similarity":
            votes = np.where(distances[:, :1] < 1, np.maximum(1 - distances, 0), votes)
        return rows, votes / votes.sum(axis=1, keepdims=True)


class KNeighborsRegressor(Regressor, _Voting):
    """The mean target of the nearest training rows.

    weights: "uniform"; "distance", for the inverse of 1 - score; or "similarity", for the score.
    metric_params: the other scoring options of `search`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """y: a column's name, or a number for each row. Rows whose target is null are left out."""
        table = training_table(X)
        known = ~np.isnan(values := one_target(table, y))
        self._hold(rows_with(table, known))
        self._values = values[known]
        return self

    def _predictions(self, table: Table) -> da.Array:
        rows, votes = self._votes(table)
        return as_blocks(table, (self._values[rows] * votes).sum(axis=1))


class KNeighborsClassifier(Classifier, _Voting):
    """The vote of the nearest training rows. The options are `KNeighborsRegressor`'s."""

    def fit(self, X: Any, y: Any) -> Self:
        """y: a column's name, or a label for each row. Rows whose label is null are left out."""
        table, codes, classes = self._labelled(training_table(X), y)
        self._hold(table)
        self._codes, self.classes_ = codes, classes
        return self

    def _probabilities(self, table: Table) -> da.Array:
        rows, votes = self._votes(table)
        shares = np.zeros((len(rows), len(self.classes_)))
        np.add.at(shares, (np.arange(len(rows))[:, None], self._codes[rows]), votes)
        return as_blocks(table, shares)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Neighbours):
    """Rows as a sparse graph of their nearest training rows, for `metric="precomputed"`.

    mode: "distance", for 1 - score, with one more neighbour since a training row is its own; or
        "connectivity", for ones.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "ruzicka",
        metric_params: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_neighbors, self.mode = n_neighbors, mode
        self.metric, self.metric_params = metric, metric_params

    def fit(self, X: Any, y: Any = None) -> Self:
        self._hold(training_table(X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> scipy.sparse.csr_matrix:
        """SciPy's, on every device, with each line in the order of distance."""
        rows, distances = self._nearest(self._table(X))
        values = distances.ravel() if self.mode == "distance" else np.ones(rows.size)
        arrays = values, rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
        return scipy.sparse.csr_matrix(arrays, (len(rows), self.n_samples_fit_))

    def _k(self) -> int:
        require_choice("mode", self.mode, ("distance", "connectivity"))
        return super()._k() + (self.mode == "distance")
