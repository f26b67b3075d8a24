"""A linear function of each row, with coefficients that are aligned to the table's features."""

import warnings
from collections.abc import Sequence

import dask.array as da
import numpy as np

from sigsim.errors import InputError, listed
from sigsim.runtime.tasks import constant
from sigsim.table.arrays import empty_like_blocks, row_chunks, stack_chunks
from sigsim.table.partition import Partition
from sigsim.table.sources import Needs
from sigsim.table.space import SpaceUnion
from sigsim.table.table import Library, Table
from sigsim_kernels.arrays import Array, first_true, module_of
from sigsim_kernels.linear import WIDEST_MODEL, Model, predictions


def require_model_width(table: Table) -> None:
    if table.space.width > WIDEST_MODEL:
        raise InputError(
            f"a linear model takes at most {WIDEST_MODEL:,} features, but {table.name} has "
            f"{table.space}; fold or number its features, and give their count as the width"
        )


def linear_array(
    library: Library, table: Table, coefficients: np.ndarray, intercepts: np.ndarray | float
) -> da.Array:
    """A column for each line of coefficients, which are for the library's features."""
    shape, coefficients = np.shape(coefficients)[:-1], np.atleast_2d(coefficients)
    union = SpaceUnion(library.space, library.name)
    if (places := union.add(table.space, table.name)) is not None:
        _warn_of_missing(library.space.names or (), places, table.name)
        unseen = union.space.width - library.space.width  # such features count for nothing
        coefficients = np.pad(coefficients, [(0, 0), (0, unseen)])[:, places]
    pairs = zip(coefficients, np.broadcast_to(intercepts, len(coefficients)), strict=True)
    models = [Model(np.ascontiguousarray(theta, np.float64), float(each)) for theta, each in pairs]
    meta = empty_like_blocks(table, 1 + len(shape), np.float64)
    chunks = row_chunks(table, Needs(tuned=False))
    return stack_chunks(
        "predict", _predict, chunks, shape, meta, constant("model", (models, shape))
    )


def _warn_of_missing(names: Sequence[str], places: np.ndarray, source: str) -> None:
    if missing := [names[place] for place in np.setdiff1d(np.arange(len(names)), places)]:
        warnings.warn(f"{source} lacks the features {listed(missing, 3)}; they are 0", stacklevel=5)


def _predict(part: Partition, request: tuple[list[Model], tuple[int, ...]]) -> Array:
    models, shape = request
    columns = [predictions(part.block, model) for model in models]
    values = module_of(columns[0]).stack(columns, axis=1)
    if (cell := first_true(~module_of(values).isfinite(values))) is not None:
        place = part.origin.describe(part.source_row(cell // len(models)))
        raise InputError(f"{place}: its prediction is too large for float64")
    return values.reshape(part.rows, *shape)
