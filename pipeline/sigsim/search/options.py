"""Check a search's options and turn them into the kernels' terms."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from sigsim.errors import InputError, listed, require_choice, require_count
from sigsim.runtime.memory import host_bytes
from sigsim.table.metadata import is_cudf, is_unlabelled, require_distinct
from sigsim.table.space import FeatureSpace
from sigsim_kernels.arrays import first_true, to_host
from sigsim_kernels.hits import Selection
from sigsim_kernels.metrics import METRICS, Formula, Scoring

DEFAULT_K = 10
BYTES_A_HIT = 256  # at the peak of merging, sorting and building the frame


class ScoringOptions(NamedTuple):
    metric: str = "ruzicka"
    alpha: float | None = None
    beta: float | None = None
    weights: Any = None
    query_weights: Any = None

    def unweighted(self) -> Scoring:
        if self.metric == "braycurtis":
            raise InputError("braycurtis is a distance; use the metric dice, which is 1 minus it")
        require_choice("metric", self.metric, METRICS)
        metric = METRICS[self.metric]
        given = [value is not None for value in (self.alpha, self.beta)]
        if metric.formula != Formula.TVERSKY:
            if any(given):
                raise InputError(f"alpha and beta belong to the metric tversky, not {self.metric}")
            return Scoring(metric)
        if not all(given):
            raise InputError("the metric tversky needs both alpha and beta, such as 0.7 and 0.3")
        alpha, beta = _number("alpha", self.alpha, 0, 1e6), _number("beta", self.beta, 0, 1e6)
        return Scoring(metric, alpha, beta)

    def weighted(self, library: FeatureSpace, union: FeatureSpace) -> Scoring:
        """`union` is the library's space followed by the features that only the queries have."""
        plain = self.unweighted()
        weighted = self.weights is not None or self.query_weights is not None
        if library.hashed and (weighted or plain.metric.formula == Formula.PEARSON):
            wanted = "weights need" if weighted else "the metric pearson needs"
            raise InputError(f"{wanted} a fixed set of features, not {library}; give a width")
        target = _weights("weights", self.weights, library, union)
        query = _weights("query_weights", self.query_weights, library, union)
        return Scoring(
            plain.metric, plain.alpha, plain.beta, target, target if query is None else query
        )


def make_selection(k: int | None, threshold: float | None) -> Selection:
    require_count("k", k)
    if threshold is None:
        return Selection(int(k or DEFAULT_K), -math.inf, most_hits())
    return Selection(k and int(k), _number("threshold", threshold, -1, 1), most_hits())


def most_hits() -> int:
    configured = dask.config.get("sigsim.max-hits", None)
    return host_bytes() // 2 // BYTES_A_HIT if configured is None else int(configured)


def _number(option: str, value: Any, lowest: float, highest: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not lowest <= float(value) <= highest
    ):
        raise InputError(f"{option} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return float(value)


def _weights(
    option: str, given: Any, library: FeatureSpace, union: FeatureSpace
) -> np.ndarray | None:
    if given is None:
        return None
    given = given.to_pandas() if is_cudf(given) else given
    if isinstance(given, pd.Series) and library.names and not is_unlabelled(given.index):
        require_distinct(map(str, given.index), option)
        given = given.to_dict()
    if isinstance(given, Mapping):
        given = _by_name(option, {str(name): weight for name, weight in given.items()}, union)
    elif union.names and union.width > library.width:
        extra = listed(union.names[library.width :])
        raise InputError(f"only the queries have {extra}; give {option} as a dict by feature name")
    try:
        weights = np.array(to_host(given))
    except ValueError as error:
        raise InputError(f"{option} must be a list of numbers: {error}") from None
    if weights.dtype.kind not in "biuf":
        raise InputError(f"{option} must be a list of numbers, not of {weights.dtype}")
    if weights.shape != (union.width,):
        found = len(weights) if weights.ndim == 1 else f"shape {weights.shape}"
        raise InputError(f"{option} needs {union.width} values, one a column, but has {found}")
    if (column := first_true(~np.isfinite(weights) | (weights < 0))) is not None:
        fault = f"the one for column {column} is {weights[column]}"
        raise InputError(f"{option} must be finite and not negative, but {fault}")
    return weights if weights.dtype.kind in "iu" else weights.astype(np.float64)


def _by_name(option: str, weights: Mapping[str, Any], union: FeatureSpace) -> list[Any]:
    if union.names is None:
        raise InputError(f"the features have no names, so {option} must be a list of numbers")
    if missing := [name for name in union.names if name not in weights]:
        raise InputError(f"{option} has no value for {listed(missing)}")
    return [weights[name] for name in union.names]
