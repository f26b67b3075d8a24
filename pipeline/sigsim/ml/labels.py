"""A label for each row, as a number: the classes that a model learns, and clusters."""

from typing import Any

import numpy as np
import pandas as pd

from sigsim.errors import InputError
from sigsim.table.metadata import as_series, to_pandas
from sigsim.table.row_order import require_row_order
from sigsim.table.table import Table


def encoded_labels(table: Table, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes in order, and each row's place among them: -1 for a null."""
    require_row_order(table, y, "the labels")
    if isinstance(y, str):
        y = to_pandas(table.metadata([y])).iloc[:, 0]
    labels = as_series(y, table.rows, "the labels")
    try:
        codes, found = pd.factorize(labels)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"the labels must be numbers or text: {error}") from None
    if len(text := {isinstance(each, str) for each in found}) > 1:
        raise InputError("the labels must be all numbers or all text")
    classes = np.array(found.tolist(), object if True in text else None)
    if classes.dtype.kind == "f" and (classes % 1 != 0).any():
        raise InputError("the labels are fractions, not classes; use a regressor")
    order = np.argsort(classes)  # by value, as scikit-learn's scorers assume; never by category
    return classes[order], np.append(np.argsort(order), -1)[codes]


def by_first_row(labels: np.ndarray) -> np.ndarray:
    """Clusters numbered in the order of their first rows."""
    numbered, grouped = np.full(len(labels), -1), labels >= 0
    numbered[grouped] = pd.factorize(labels[grouped])[0]
    return numbered
