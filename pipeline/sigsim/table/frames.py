"""Arrow tables as the partitions of a Dask or Dask-cuDF frame."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from sigsim.errors import InputError
from sigsim.table.metadata import to_pandas


def pandas_frame(table: pa.Table) -> pd.DataFrame:
    frame = to_pandas(table)
    for field in table.schema:
        # Every partition must have the same types, whichever values and nulls it holds.
        if field.type == pa.bool_():
            frame[field.name] = frame[field.name].astype("boolean")
        elif frame[field.name].dtype == object and not pa.types.is_nested(field.type):
            # Not lists: pandas cannot read back the Parquet that it writes from Arrow lists.
            frame[field.name] = pd.arrays.ArrowExtensionArray(table[field.name])
    return frame


def cudf_frame(table: pa.Table) -> Any:
    import cudf
    import dask_cudf  # noqa: F401  (teaches Dask about cuDF frames)

    columns = {}
    for name in table.column_names:
        try:
            columns[name] = cudf.Series.from_arrow(table[name])
        except (TypeError, NotImplementedError) as error:
            remedy = "leave it out with columns="
            raise InputError(f"cuDF cannot hold column {name!r} ({error}); {remedy}") from None
    return cudf.DataFrame(columns)


def lazy_frame(
    parts: Sequence[Delayed], meta: Any, divisions: tuple[int, ...] | None = None
) -> dd.DataFrame:
    # With convert-string on, Dask would turn columns of lists or bytes into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=meta, divisions=divisions)
