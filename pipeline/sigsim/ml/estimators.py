"""What sigsim's estimators share: scikit-learn's interface, over tables as well as arrays."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from sigsim.constructors import from_array
from sigsim.errors import InputError
from sigsim.ml.labels import encoded_labels
from sigsim.ml.stages import by_rows, gathered
from sigsim.ml.targets import checked_values
from sigsim.search.alignment import table_like
from sigsim.signatures import Signatures, unwrapped
from sigsim.table.arrays import empty_like_blocks
from sigsim.table.row_order import require_row_order
from sigsim.table.table import Library, Table
from sigsim_kernels.arrays import Array, module_of, to_host


def training_table(given: Any) -> Table:
    return unwrapped(given if isinstance(given, Signatures) else from_array(given))


def rows_with(table: Table, known: np.ndarray) -> Table:
    """Those that have a target."""
    if not known.any():
        raise InputError(f"no row of {table.name} has a target")
    return table.take(np.flatnonzero(known))


class Estimator(BaseEstimator):
    """Its input is aligned to the training table as queries are, and may be SMILES as they may."""

    _library: Library

    def _remember(self, table: Table) -> None:
        self._library, self.n_features_in_ = table.as_library(), table.space.width
        self.__dict__.pop("feature_names_in_", None)
        if table.space.names:
            self.feature_names_in_ = np.array(table.space.names, object)

    def _table(self, given: Any) -> Table:
        check_is_fitted(self)
        table = table_like(self._library, unwrapped(given), "the array")
        return table.normalize() if self._library.normalized else table


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> da.Array | np.ndarray:
        """For a `Signatures`, a Dask array on its device, which its `join` takes; else NumPy's."""
        return _for_caller(X, self._predictions(self._table(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2 over the rows that have a target; for several targets, the mean of theirs."""
        table = self._table(X)
        true = checked_values(table, y).T
        found = np.atleast_2d(to_host(gathered(table, self._predictions(table))).T)
        if len(true) != len(found):
            raise InputError(f"the model has {len(found)} targets, but y has {len(true)}")
        if np.isinf(true).any() or np.isnan(true).all(axis=1).any():
            raise InputError(
                f"score needs targets, all finite or null, for the rows of {table.name}"
            )
        weights = partial(_known_weights, table, sample_weight)
        scores = [
            r2_score(ours[known], theirs[known], sample_weight=weights(known))
            for ours, theirs, known in zip(true, found, ~np.isnan(true), strict=True)
        ]
        return float(np.mean(scores))

    def _predictions(self, table: Table) -> da.Array:
        raise NotImplementedError


class Classifier(ClassifierMixin, Estimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> da.Array | np.ndarray:
        """A column for each of `classes_`, as `predict` gives its result."""
        return _for_caller(X, self._probabilities(self._table(X)))

    def predict(self, X: Any) -> da.Array | np.ndarray:
        """For a `Signatures`, a Dask array, which its `join` takes; else NumPy's."""
        return _for_caller(X, self._predictions(self._table(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows with a label that are predicted rightly."""
        table = self._table(X)
        classes, codes = encoded_labels(table, y)
        if not (known := codes >= 0).any():
            raise InputError(f"score needs labels for the rows of {table.name}")
        if (classes.dtype == object) != (self.classes_.dtype == object):
            raise InputError("of the labels and the model's classes, only one side is text")
        found = to_host(self._predictions(table).compute())
        weights = _known_weights(table, sample_weight, known)
        return float(np.average(found[known] == classes[codes[known]], weights=weights))

    def _labelled(self, table: Table, y: Any) -> tuple[Table, np.ndarray, np.ndarray]:
        """The rows that have a label, their places among the classes, and the classes."""
        classes, codes = encoded_labels(table, y)
        return rows_with(table, codes >= 0), codes[codes >= 0], classes

    def _predictions(self, table: Table) -> da.Array:
        dtype = self.classes_.dtype
        meta = empty_like_blocks(table, 1, dtype) if dtype.kind in "biuf" else np.empty(0, dtype)
        return by_rows(partial(_likeliest, self.classes_), self._probabilities(table), (), meta)

    def _probabilities(self, table: Table) -> da.Array:
        raise NotImplementedError


def softmax(logits: da.Array) -> da.Array:
    return by_rows(_softmax, logits, logits.shape[1:], logits._meta)


def _softmax(logits: Array) -> Array:
    shares = module_of(logits).exp(logits - logits.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _likeliest(classes: np.ndarray, probabilities: Array) -> Array:
    """Text stays on the host."""
    best = probabilities.argmax(axis=1)
    return (
        module_of(best).asarray(classes)[best]
        if classes.dtype.kind in "biuf"
        else classes[to_host(best)]
    )


def _for_caller(given: Any, values: da.Array) -> da.Array | np.ndarray:
    return values if isinstance(given, Signatures) else values.compute()


def _known_weights(table: Table, given: Any, known: np.ndarray) -> np.ndarray:
    require_row_order(table, given, "sample_weight")
    weights = np.ones(len(known)) if given is None else np.asarray(given)
    if weights.shape != known.shape or weights.dtype.kind not in "biuf":
        raise InputError(f"sample_weight needs {len(known):,} values, one a row")
    if (weights[known] < 0).any():
        raise InputError("sample_weight must not be negative")
    if not 0 < weights[known].sum() < np.inf:
        raise InputError("the sample_weight of the rows with a target must have a positive sum")
    return weights[known]
