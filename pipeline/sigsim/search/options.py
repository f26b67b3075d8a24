"""Check a search's options and turn them into the kernels' terms."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from sigsim.errors import InputError, checked_number, listed, require_count, require_flag
from sigsim.runtime.memory import host_bytes
from sigsim.search.metrics import metric_named
from sigsim.table.metadata import is_cudf, is_unlabelled, require_distinct
from sigsim.table.space import FeatureSpace
from sigsim_kernels.arrays import first_true, to_host
from sigsim_kernels.hits import LAG_BIAS, Selection
from sigsim_kernels.metrics import Formula, Metric, Scoring
from sigsim_kernels.routes import WIDEST_CORRELATED

DEFAULT_K = 10
BYTES_A_HIT = 256  # at the peak of merging, sorting and building the frame


class ScoringOptions(NamedTuple):
    metric: str = "ruzicka"
    alpha: float | None = None
    beta: float | None = None
    weights: Any = None
    query_weights: Any = None
    max_lag: int | None = None
    absolute: bool = False

    def unweighted(self) -> Scoring:
        metric = metric_named(self.metric)
        return Scoring(
            metric,
            *self._alpha_and_beta(metric),
            max_lag=self._max_lag(metric),
            absolute=self._absolute(metric),
        )

    def weighted(self, library: FeatureSpace, union: FeatureSpace) -> Scoring:
        """`union` is the library's space followed by the features that only the queries have."""
        plain = self.unweighted()
        weighted = self.weights is not None or self.query_weights is not None
        if library.hashed and (weighted or plain.metric.formula == Formula.PEARSON):
            wanted = "weights need" if weighted else f"the metric {self.metric} needs"
            raise InputError(f"{wanted} a fixed set of features, not {library}; give a width")
        if plain.metric.lagged:
            plain = _within_width(plain, library)
        if not weighted:
            return plain
        target = _weights("weights", self.weights, library, union)
        query = _weights("query_weights", self.query_weights, library, union)
        return replace(
            plain, target_weights=target, query_weights=target if query is None else query
        )

    def selection(self, k: int | None, threshold: float | None) -> Selection:
        require_count("k", k)
        if threshold is None:
            return Selection(int(k or DEFAULT_K), -math.inf, most_hits())
        bound = sys.float_info.max if metric_named(self.metric).expression else 1
        return Selection(
            k and int(k), checked_number("threshold", threshold, -bound, bound), most_hits()
        )

    def _alpha_and_beta(self, metric: Metric) -> tuple[float, float]:
        given = [value is not None for value in (self.alpha, self.beta)]
        if metric.formula != Formula.TVERSKY:
            if any(given):
                raise InputError(f"alpha and beta belong to the metric tversky, not {self.metric}")
            return 0.0, 0.0
        if not all(given):
            raise InputError("the metric tversky needs both alpha and beta, such as 0.7 and 0.3")
        return checked_number("alpha", self.alpha, 0, 1e6), checked_number(
            "beta", self.beta, 0, 1e6
        )

    def _max_lag(self, metric: Metric) -> int:
        if metric.lagged and self.max_lag is None:
            raise InputError("the metric xcorr needs max_lag, the largest shift in samples")
        if not metric.lagged and self.max_lag is not None:
            raise InputError(f"max_lag belongs to the metric xcorr, not {self.metric}")
        require_count("max_lag", self.max_lag, least=0)
        return int(self.max_lag or 0)

    def _absolute(self, metric: Metric) -> bool:
        require_flag("absolute", self.absolute)
        if self.absolute and metric.min_based:
            raise InputError(f"absolute belongs to cosine, pearson and xcorr, not {self.metric}")
        return bool(self.absolute)


def _within_width(scoring: Scoring, library: FeatureSpace) -> Scoring:
    """Larger lags overlap in nothing. They score 0, and the best of the others is never lower."""
    if library.width > WIDEST_CORRELATED:
        raise InputError(f"the metric xcorr takes at most {WIDEST_CORRELATED:,} samples a row")
    if (max_lag := min(scoring.max_lag, library.width - 1)) >= LAG_BIAS:
        raise InputError(f"max_lag must be below {LAG_BIAS:,}, not {scoring.max_lag:,}")
    return replace(scoring, max_lag=max_lag)


def most_hits() -> int:
    configured = dask.config.get("sigsim.max-hits", None)
    return host_bytes() // 2 // BYTES_A_HIT if configured is None else int(configured)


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
