"""Multinomial naive Bayes on the table's CSR blocks."""

import sys
from functools import partial, reduce
from typing import Any, Self

import dask.array as da
import numpy as np

from sigsim.errors import checked_number, require_flag
from sigsim.ml.backends import distributed_class, estimator_class, is_distributed, require_backend
from sigsim.ml.estimators import Classifier, softmax, training_table
from sigsim.ml.linear import linear_array, require_model_width
from sigsim.ml.stages import as_blocks
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import blocks_of, task
from sigsim.table.arrays import signature_array
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, to_host

LEAST_ALPHA = 1e-10


class MultinomialNB(Classifier):
    """Naive Bayes for bits and counts. It reads the table once, a partition at a time.

    alpha: added to each feature's count in each class.
    fit_prior: take the classes' priors from their shares of the rows, rather than as equal.
    """

    def __init__(self, alpha: float = 1.0, *, fit_prior: bool = True) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior

    def fit(self, X: Any, y: Any) -> Self:
        """y: a column's name, or a label for each row. Rows whose label is null are left out."""
        alpha = checked_number("alpha", self.alpha, LEAST_ALPHA, sys.float_info.max)
        require_flag("fit_prior", self.fit_prior)
        table = training_table(X)
        require_backend(table, "MultinomialNB")
        require_model_width(table)
        table, codes, classes = self._labelled(table, y)
        counts = _feature_counts(table, codes, len(classes))
        self._remember(table)
        self.classes_, self.feature_count_, self.class_count_ = (
            classes,
            counts,
            np.bincount(codes) * 1.0,
        )
        smoothed, priors = counts + alpha, self.class_count_ ** bool(self.fit_prior)
        self.feature_log_prob_ = np.log(smoothed) - np.log(smoothed.sum(axis=1, keepdims=True))
        self.class_log_prior_ = np.log(priors / priors.sum())
        return self

    def _probabilities(self, table: Table) -> da.Array:
        return softmax(
            linear_array(self._library, table, self.feature_log_prob_, self.class_log_prior_)
        )


def _feature_counts(table: Table, codes: np.ndarray, classes: int) -> np.ndarray:
    """[class, feature]"""
    counts = table.refusing_negatives("naive Bayes does not accept")
    rows = signature_array(counts, sparse=True, dtype=np.float64)
    labels = as_blocks(table, codes.astype(np.int32))
    if is_distributed(table):
        every = module_of(labels._meta).arange(classes, dtype=np.int32)
        model = distributed_class("naive_bayes", "MultinomialNB")().fit(rows, labels, classes=every)
        return to_host(model.get_combined_model().feature_count_)
    count = partial(_block_counts, estimator_class(table, "naive_bayes", "MultinomialNB"), classes)
    pairs = zip(blocks_of(rows), blocks_of(labels), strict=True)
    return reduce(
        np.add, compute([task("fit", count, *pair) for pair in pairs], gpu=table.device.gpu)
    )


def _block_counts(kind: Any, classes: int, rows: Any, labels: Array) -> np.ndarray:
    every = module_of(labels).arange(classes, dtype=np.int32)
    with np.errstate(divide="ignore"):  # the log prior of a class that the block lacks
        return to_host(kind().partial_fit(rows, labels, classes=every).feature_count_)
