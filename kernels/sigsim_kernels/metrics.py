"""What is computed for a pair of rows."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sigsim_kernels.blocks import ValueRange
from sigsim_kernels.expressions import Expression


class Formula(IntEnum):
    """A score as a function of three sums; written out in cpu/formula.py and cuda/formula.cuh."""

    RUZICKA = 0
    DICE = 1
    TVERSKY = 2
    CONTAINMENT = 3
    OWN = 4  # a user's `Expression`
    COSINE = 5
    PEARSON = 6


class Metric(NamedTuple):
    formula: Formula
    presence: bool = False  # every value that is not zero counts as 1
    lagged: bool = False
    expression: Expression | None = None

    @property
    def min_based(self) -> bool:
        """Whether the sums are of minima and values, rather than of products and squares."""
        return self.formula < Formula.COSINE


METRICS = {
    "ruzicka": Metric(Formula.RUZICKA),
    "tanimoto": Metric(Formula.RUZICKA),
    "minmax": Metric(Formula.RUZICKA),
    "jaccard": Metric(Formula.RUZICKA, presence=True),
    "dice": Metric(Formula.DICE),
    "tversky": Metric(Formula.TVERSKY),
    "containment": Metric(Formula.CONTAINMENT, presence=True),
    "cosine": Metric(Formula.COSINE),
    "pearson": Metric(Formula.PEARSON),
    "xcorr": Metric(Formula.PEARSON, lagged=True),
}


@dataclass(frozen=True, eq=False)
class Scoring:
    """A metric with its settings. Weights are host arrays, and None means all ones."""

    metric: Metric
    alpha: float = 0.0
    beta: float = 0.0
    target_weights: np.ndarray | None = None
    query_weights: np.ndarray | None = None
    max_lag: int = 0  # below the width
    absolute: bool = False  # hits rank by the size of their scores

    @property
    def lags(self) -> int:
        return 2 * self.max_lag + 1

    @property
    def tagged(self) -> bool:
        """Whether hits carry a lag or a sign. See `Hits.tag`."""
        return self.absolute or self.metric.lagged

    @cached_property
    def target_weight_span(self) -> ValueRange:
        return _weight_span(self.target_weights)

    @cached_property
    def query_weight_span(self) -> ValueRange:
        return _weight_span(self.query_weights)

    @property
    def formula(self) -> tuple[int, float, float]:
        """The formula's number, alpha and beta, as the kernels take them."""
        return int(self.metric.formula), float(self.alpha), float(self.beta)

    def target_weights_as(self, dtype: np.dtype) -> np.ndarray | None:
        return None if self.target_weights is None else self.target_weights.astype(dtype)


def _weight_span(weights: np.ndarray | None) -> ValueRange:
    if weights is None:
        return ValueRange(1, 1, True)
    return ValueRange(0, float(weights.max()), bool((weights == np.floor(weights)).all()))
