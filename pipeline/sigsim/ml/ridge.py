"""Ridge regression with scikit-learn's interface."""

import sys
import warnings
from typing import Any, Self

import dask.array as da
import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning

from sigsim.errors import InputError, checked_number, require_count, require_flag
from sigsim.ml import targets
from sigsim.ml.estimators import Regressor, training_table
from sigsim.ml.least_squares import Problem
from sigsim.ml.linear import linear_array, require_model_width
from sigsim.ml.solver import solve
from sigsim.table.table import Table

DEFAULT_STEPS = 1000


class Ridge(MultiOutputMixin, Regressor):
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

    def fit(self, X: Any, y: Any) -> Self:
        """X: a `Signatures`, or anything that `from_array` takes.

        y: the name of a column, a list of names, or an array with a row for each row of X. Rows
            whose target is null or NaN are left out, for that target alone.
        """
        table = given = training_table(X)
        require_model_width(table)
        if names := targets.column_list(y):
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
        self._remember(given)
        self.coef_ = coefficients[0] if single else coefficients
        self.intercept_ = float(intercepts[0]) if single else intercepts
        self.n_iter_ = steps
        return self

    def _predictions(self, table: Table) -> da.Array:
        return linear_array(self._library, table, self.coef_, self.intercept_)

    def _checked_alphas(self, targets: int) -> list[float]:
        """One for each target. The other parameters are checked too."""
        several = isinstance(self.alpha, list | tuple | np.ndarray) and np.ndim(self.alpha) > 0
        alphas: list[Any] = list(self.alpha) if several else [self.alpha]
        if len(alphas) not in (1, targets):
            raise InputError(f"there are {len(alphas)} values of alpha for {targets} targets")
        checked_number("tol", self.tol, 0, sys.float_info.max)
        require_count("max_iter", self.max_iter)
        require_flag("fit_intercept", self.fit_intercept)
        return [checked_number("alpha", a, 0, sys.float_info.max) for a in alphas] * (
            targets // len(alphas)
        )
