"""Values are paired with a table's rows by position, so labels that say otherwise are refused."""

from typing import Any

import pandas as pd

from sigsim.errors import InputError
from sigsim.table.metadata import to_pandas
from sigsim.table.table import Table


def require_row_order(table: Table, given: Any, name: str) -> None:
    """Of a pandas series or frame. Numbers in an index without a name are not taken for ids."""
    if not isinstance(given, pd.Series | pd.DataFrame) or not table.has_ids:
        return
    is_text = given.index.inferred_type == "string"
    if not (is_text or given.index.name is not None) or len(given) != table.rows:
        return
    ids = pd.Index(to_pandas(table.metadata([table.id_column])).iloc[:, 0])
    if given.index.equals(ids):
        return
    ids, labels = (each.astype(object).map(str) for each in (ids, given.index))
    known = labels.isin(ids)
    # Numbers that mean something else may well meet some of the ids.
    if (known & (labels != ids)).any() and (is_text or known.all()):
        raise InputError(
            f"the index of {name} has the ids of {table.name} in another order, but rows are "
            "paired by position; reorder it, or join it by with_metadata"
        )
