"""Ridge regression with scikit-learn's interface."""

import math
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from sigsim.constructors import from_array
from sigsim.errors import InputError, listed, require_count
from sigsim.ml import targets
from sigsim.ml.least_squares import Problem, require_width
from sigsim.ml.solver import solve
from sigsim.search.alignment import table_like
from sigsim.signatures import Signatures, unwrapped
from sigsim.table.arrays import empty_like_blocks, row_chunks, stack_chunks
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs, constant
from sigsim.table.space import SpaceUnion
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, first_true, module_of, to_host
from sigsim_kernels.linear import Model, predictions

DEFAULT_STEPS = 1000


class Ridge(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Minimises |A coef + intercept - y|^2 + alpha |coef|^2, as scikit-learn's `Ridge` does.

    The signatures stay in their own encoding, on the workers that hold them.

    alpha: a number, or one for each target.
    max_iter: the most steps, after which it warns; 1000 by default.
    tol: it stops once the gradient has shrunk by this factor, with features scaled alike.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-8,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """X: a `Signatures`, or anything that `from_array` takes.

        y: the name of a column, a list of names, or an array with a row for each row of X. Rows
            whose target is null or NaN are left out, for that target alone.
        """
        table = unwrapped(X if isinstance(X, Signatures) else from_array(X))
        require_width(table)
        library = table.as_library()
        if names := _names(y):
            names = [targets.checked_column(table, name) for name in names]
        else:
            table, names = targets.with_columns(table, targets.checked_array(table, y))
        alphas, most_steps = self._checked_alphas(len(names)), self.max_iter or DEFAULT_STEPS
        table, single = table.for_many_passes(names), len(names) == 1
        solutions = [
            solve(Problem.of_column(table, name), alpha, self.fit_intercept, self.tol, most_steps)
            for name, alpha in zip(names, alphas, strict=True)
        ]
        coefficients, intercepts, steps, converged = map(np.array, zip(*solutions, strict=True))
        if not converged.all():
            message = f"Ridge did not converge to tol={self.tol:g} in {steps.max()} steps"
            warnings.warn(
                f"{message}; raise max_iter, alpha or tol", ConvergenceWarning, stacklevel=2
            )
        self.coef_ = coefficients[0] if single else coefficients
        self.intercept_ = float(intercepts[0]) if single else intercepts
        self.n_iter_, self.n_features_in_, self._library = steps, library.space.width, library
        self.__dict__.pop("feature_names_in_", None)
        if library.space.names:
            self.feature_names_in_ = np.array(library.space.names, object)
        return self

    def predict(self, X: Any) -> da.Array | np.ndarray:  # noqa: N803
        """For a `Signatures`, a Dask array on its device, which its `join` takes; else NumPy's.

        X is aligned to the training table's features as queries are, and may be SMILES as they may.
        """
        values = self._predictions(self._table(X))
        return values if isinstance(X, Signatures) else values.compute()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:  # noqa: N803
        """R^2 over the rows that have a target; for several targets, the mean of theirs."""
        table = self._table(X)
        if names := _names(y):
            columns = (targets.column_values(table, name) for name in names)
            true = np.column_stack(list(columns))
        else:
            true = to_host(targets.checked_array(table, y))
        found = to_host(self._predictions(table).compute())
        true, found = (np.atleast_2d(values.T) for values in (true, found))
        if len(true) != len(found):
            raise InputError(f"the model has {len(found)} targets, but y has {len(true)}")
        if np.isinf(true).any() or np.isnan(true).all(axis=1).any():
            raise InputError(
                f"score needs targets, all finite or null, for the rows of {table.name}"
            )
        weights = np.ones(true.shape[1]) if sample_weight is None else np.asarray(sample_weight)
        if weights.shape != true.shape[1:]:
            raise InputError(f"sample_weight needs {true.shape[1]:,} values, one a row")
        scores = [
            r2_score(ours[known], theirs[known], sample_weight=weights[known])
            for ours, theirs, known in zip(true, found, ~np.isnan(true), strict=True)
        ]
        return float(np.mean(scores))

    def _checked_alphas(self, targets: int) -> list[float]:
        """One for each target. The other parameters are checked too."""
        several = isinstance(self.alpha, list | tuple | np.ndarray) and np.ndim(self.alpha) > 0
        alphas: list[Any] = list(self.alpha) if several else [self.alpha]
        if len(alphas) not in (1, targets):
            raise InputError(f"there are {len(alphas)} values of alpha for {targets} targets")
        for name, value in (*(("alpha", alpha) for alpha in alphas), ("tol", self.tol)):
            if (
                isinstance(value, bool)
                or not isinstance(value, Real)
                or not 0 <= float(value) < math.inf
            ):
                raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}")
        require_count("max_iter", self.max_iter)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        return [float(alpha) for alpha in alphas] * (targets // len(alphas))

    def _table(self, given: Any) -> Table:
        check_is_fitted(self)
        table = table_like(self._library, unwrapped(given), "the array")
        return table.normalize() if self._library.normalized else table

    def _predictions(self, table: Table) -> da.Array:
        library, coefficients = self._library, np.atleast_2d(self.coef_)
        union = SpaceUnion(library.space, library.name)
        if (places := union.add(table.space, table.name)) is not None:
            _warn_of_missing(library.space.names or (), places, table.name)
            unseen = union.space.width - library.space.width  # such features count for nothing
            coefficients = np.pad(coefficients, [(0, 0), (0, unseen)])[:, places]
        intercepts = np.broadcast_to(self.intercept_, len(coefficients))
        models = [
            Model(np.ascontiguousarray(theta, np.float64), float(intercept))
            for theta, intercept in zip(coefficients, intercepts, strict=True)
        ]
        shape = np.shape(self.coef_)[:-1]
        meta = empty_like_blocks(table, 1 + len(shape), np.float64)
        chunks = row_chunks(table, Needs(tuned=False))
        return stack_chunks(
            "predict", _predict, chunks, shape, meta, constant("model", (models, shape))
        )


def _names(y: Any) -> list[str]:
    names = [y] if isinstance(y, str) else y if isinstance(y, list | tuple) else []
    return list(names) if all(isinstance(name, str) for name in names) else []


def _warn_of_missing(names: Sequence[str], places: np.ndarray, source: str) -> None:
    if missing := [names[place] for place in np.setdiff1d(np.arange(len(names)), places)]:
        warnings.warn(f"{source} lacks the features {listed(missing, 3)}; they are 0", stacklevel=4)


def _predict(part: Partition, request: tuple[list[Model], tuple[int, ...]]) -> Array:
    models, shape = request
    columns = [predictions(part.block, model) for model in models]
    values = module_of(columns[0]).stack(columns, axis=1)
    if (cell := first_true(~module_of(values).isfinite(values))) is not None:
        place = part.origin.describe(part.source_row(cell // len(models)))
        raise InputError(f"{place}: its prediction is too large for float64")
    return values.reshape(part.rows, *shape)
