"""Any frame or matrix as a Dask array of CSR blocks."""

from typing import Any

import dask.array as da
import numpy as np

from sigsim.constructors import from_array, from_frame
from sigsim.errors import InputError
from sigsim.inputs.frames import is_frame
from sigsim.inputs.pieces import DEFAULT_ID
from sigsim.signatures import Signatures


def to_sparse_dask_array(
    x: Any,
    *,
    dtype: np.typing.DTypeLike | None = None,
    device: str = "auto",
    partition_rows: int | None = None,
) -> da.Array:
    """A Dask array of `csr_matrix` blocks on the device, with known chunks and no empty block.

    x: a cuDF, Dask-cuDF, pandas or Dask frame, all of whose columns are features; a NumPy, CuPy,
        SciPy or cupyx matrix; a Dask array of those; or a `Signatures`, which keeps its device.
    dtype: float32 or float64. By default, the narrower one that holds the input's type. A whole
        number that would change is refused.
    """
    options: dict[str, Any] = {"kind": "dense", "device": device, "partition_rows": partition_rows}
    if isinstance(x, Signatures):
        table = x
    elif is_frame(x):
        if DEFAULT_ID in list(x.columns):
            raise InputError("every column becomes a feature, so drop or rename the column 'id'")
        if not len(x.columns):
            raise InputError("the frame has no columns")
        table = from_frame(x, signature=list(x.columns), **options)
    else:
        table = from_array(x, **options)
    return table.to_dask_array(sparse=True, dtype=dtype)
