"""Solve a ridge problem by conjugate gradients, each step of which is one pass over the table."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from sigsim.errors import InputError
from sigsim.ml.least_squares import Problem
from sigsim.runtime.progress import progress
from sigsim_kernels.linear import Model

LEAST_SPREAD = 1e-10  # of a feature's sum of squares; below this, its variance may be all rounding
TALL = 2  # rows a feature


class Solution(NamedTuple):
    coefficients: np.ndarray
    intercept: float
    steps: int
    converged: bool


def solve(problem: Problem, alpha: float, centred: bool, tol: float, most_steps: int) -> Solution:
    """The features are centred within the products, so the table stays as it is."""
    zeros = np.zeros(problem.table.space.width)
    ones = Model(zeros, intercept=1, target_factor=0)
    totals, rows = problem.sums(ones)
    if not rows:
        raise InputError(f"no row of {problem.table.name} has a target")
    means, mean_target = zeros, 0.0
    if centred:
        means, mean_target = totals / rows, -problem.sums(Model(zeros))[1] / rows
    squares = problem.sums(ones._replace(squared=True))[0]
    diagonal = np.maximum(squares - rows * means**2, LEAST_SPREAD * squares) + alpha
    diagonal[diagonal == 0] = 1

    def gradient(model: Model) -> np.ndarray:
        products, residuals = problem.sums(model)
        return products - means * residuals + alpha * model.theta

    def curvature(theta: np.ndarray) -> np.ndarray:
        return gradient(Model(theta, -means @ theta, target_factor=0))

    # Scaling the steps saves many on a tall table. But it leads out of the span of the rows, where
    # only alpha pulls back; so the error is then also held to its bound, |residual| / alpha.
    scaled, first = rows >= TALL * len(zeros), -gradient(Model(zeros, mean_target))
    goal = tol * norm(first / np.sqrt(diagonal))
    iterates = _conjugate_gradients(curvature, first, diagonal if scaled else 1.0)
    with progress("fit", None, "steps") as advance:
        for steps, (theta, residual) in enumerate(iterates):
            converged = norm(residual / np.sqrt(diagonal)) <= goal and (
                not (scaled and alpha) or norm(residual) <= tol * alpha * norm(theta)
            )
            if converged or steps == most_steps:
                break
            advance(1)
    return Solution(theta, mean_target - means @ theta, steps, bool(converged))


def _conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray], residual: np.ndarray, diagonal: np.ndarray | float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each iterate with its residual, which SciPy's `cg` does not show to a test of ours."""
    theta, direction, size = np.zeros_like(residual), np.zeros_like(residual), 1.0
    while True:
        yield theta, residual
        size, last_size = residual @ (residual / diagonal), size
        direction = residual / diagonal + size / last_size * direction
        change = product(direction)
        curvature = direction @ change
        if min(size, curvature) <= 0:  # nothing is left but rounding
            return
        theta, residual = theta + size / curvature * direction, residual - size / curvature * change
