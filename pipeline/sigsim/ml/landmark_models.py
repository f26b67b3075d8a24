"""Linear models on each row's similarities to landmark rows."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np

from sigsim.errors import InputError, checked_count, checked_number
from sigsim.ml.backends import fitted, require_backend
from sigsim.ml.estimators import (
    Classifier,
    Estimator,
    Regressor,
    rows_with,
    softmax,
    training_table,
)
from sigsim.ml.landmarks import DEFAULT_COUNT, chosen_landmarks, similarities
from sigsim.ml.stages import as_blocks, by_rows, checked_seed, require_rows, scoring_options
from sigsim.ml.targets import one_target
from sigsim.search.alignment import prepare_queries
from sigsim.signatures import Signatures
from sigsim.table.arrays import empty_like_blocks
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, to_host

LOGISTIC_TOLERANCE = 1e-6


class _OnLandmarks(Estimator):
    landmarks: Any
    metric: str
    metric_params: Mapping[str, Any] | None
    seed: int
    coef_: np.ndarray
    intercept_: Any

    def _fit(self, table: Table, targets: np.ndarray, name: str, **parameters: Any) -> None:
        require_rows(table, 2, type(self).__name__)
        options = scoring_options(self.metric, self.metric_params)
        table = table.for_many_passes(())
        landmarks = chosen_landmarks(table, self.landmarks, options, checked_seed(self.seed))
        arrays = similarities(table, landmarks, options), as_blocks(table, targets * 1.0)
        model = fitted(table, "linear_model", name, *arrays, **parameters)
        self._remember(table)
        self._options, self.landmarks_ = options, Signatures(landmarks)
        self.coef_, self.intercept_ = (
            np.array(to_host(each), np.float64) for each in (model.coef_, model.intercept_)
        )

    def _linear(self, table: Table, coefficients: np.ndarray, intercepts: np.ndarray) -> da.Array:
        landmarks = self.landmarks_._table
        prepare_queries(landmarks, table, self._options)  # refuses what a search would
        scores = similarities(table.in_space_of(self._library), landmarks, self._options)
        meta = empty_like_blocks(table, coefficients.ndim, np.float64)
        return by_rows(
            partial(_combined, coefficients, intercepts), scores, coefficients.shape[:-1], meta
        )


class LandmarkRegressor(Regressor, _OnLandmarks):
    """Ridge regression on the similarities to landmarks.

    landmarks: how many training rows to draw with `seed`, or any queries that `search` takes.
    metric_params: the other scoring options of `search`.
    """

    def __init__(
        self,
        landmarks: Any = DEFAULT_COUNT,
        *,
        alpha: float = 1.0,
        metric: str = "ruzicka",
        metric_params: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.landmarks, self.alpha, self.seed = landmarks, alpha, seed
        self.metric, self.metric_params = metric, metric_params

    def fit(self, X: Any, y: Any) -> Self:
        """y: a column's name, or a number for each row. Rows whose target is null are left out."""
        alpha, table = checked_number("alpha", self.alpha, 0, sys.float_info.max), training_table(X)
        require_backend(table, type(self).__name__)
        known = ~np.isnan(values := one_target(table, y))
        self._fit(rows_with(table, known), values[known], "Ridge", alpha=alpha)
        self.coef_, self.intercept_ = self.coef_.ravel(), self.intercept_.item()
        return self

    def _predictions(self, table: Table) -> da.Array:
        return self._linear(table, self.coef_, self.intercept_)


class LandmarkClassifier(Classifier, _OnLandmarks):
    """Logistic regression on the similarities to landmarks. The options are `LandmarkRegressor`'s.

    C: the inverse of the penalty on the coefficients' squares.
    """

    def __init__(
        self,
        landmarks: Any = DEFAULT_COUNT,
        *,
        C: float = 1.0,
        max_iter: int = 1000,
        metric: str = "ruzicka",
        metric_params: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.landmarks, self.C, self.max_iter, self.seed = landmarks, C, max_iter, seed
        self.metric, self.metric_params = metric, metric_params

    def fit(self, X: Any, y: Any) -> Self:
        """y: a column's name, or a label for each row. Rows whose label is null are left out."""
        strength, table = checked_number("C", self.C, 1e-30, 1e30), training_table(X)
        checked_count("max_iter", self.max_iter)
        require_backend(table, type(self).__name__)
        table, codes, classes = self._labelled(table, y)
        if len(classes) < 2:
            raise InputError(
                f"logistic regression needs two classes, but all are {classes.tolist()[0]!r}"
            )
        settings = {"C": strength, "max_iter": self.max_iter, "tol": LOGISTIC_TOLERANCE}
        self._fit(table, codes, "LogisticRegression", **settings)
        self.classes_, self.intercept_ = classes, self.intercept_.ravel()
        return self

    def _probabilities(self, table: Table) -> da.Array:
        missing = len(self.classes_) - len(self.coef_)  # of two classes, the first has no line
        coefficients = np.pad(self.coef_, [(missing, 0), (0, 0)])
        return softmax(self._linear(table, coefficients, np.pad(self.intercept_, (missing, 0))))


def _combined(coefficients: np.ndarray, intercepts: np.ndarray, scores: Array) -> Array:
    xp = module_of(scores)
    return scores @ xp.asarray(coefficients).T + xp.asarray(intercepts)
