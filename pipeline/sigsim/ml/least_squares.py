"""The least-squares gradient of a table, summed over its partitions wherever they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sigsim.errors import InputError, listed
from sigsim.ml import targets
from sigsim.ml.linear import require_model_width
from sigsim.signatures import Signatures, table_of
from sigsim.table.group import Group
from sigsim.table.metadata import is_cudf, is_unlabelled
from sigsim.table.partition import Partition
from sigsim.table.sources import InProcess, Needs
from sigsim.table.space import FeatureSpace
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, first_true, to_host
from sigsim_kernels.linear import Model, gradient_sums


class Problem(NamedTuple):
    """A table's rows that have a target."""

    table: Table
    targets_of: Callable[[Partition], Array]
    columns: tuple[str, ...] = ()

    @staticmethod
    def of_column(table: Table, name: str) -> "Problem":
        return Problem(table, partial(targets.column_targets, name), (name,))

    def sums(self, model: Model) -> tuple[np.ndarray, float]:
        """Of the rows times their residuals, and of the residuals."""
        on_group = partial(_partition_sums, self.targets_of, model)
        by_number = self.table.source.reduce("gradient", on_group, _merged, Needs(self.columns))
        # In the table's order, so that it does not matter which worker holds what.
        total = np.zeros(len(model.theta) + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            for number in sorted(by_number):
                total += by_number[number]
        if not np.isfinite(total).all():
            raise InputError(f"the sums over {self.table.name} are too large for float64")
        return total[:-1], float(total[-1])


def gradient(library: Signatures, theta: Any, target: Any) -> np.ndarray:
    """A'(A theta - b), where A holds the signatures and b their targets, as float64 on the host.

    target: the name of a column, or an array with a value for each row. Rows whose target is null
        or NaN are left out. A persisted table keeps a column on the device for later calls.
    """
    table = table_of(library, "gradient")
    require_model_width(table)
    model = Model(_checked_theta(theta, table.space))
    return _problem(table, target).sums(model)[0]


def _problem(table: Table, target: Any) -> Problem:
    if isinstance(target, str):
        return Problem.of_column(table, targets.checked_column(table, target))
    values = targets.checked_array(table, target)
    if values.size != len(values):
        raise InputError(f"gradient takes one target a row, not {values.shape[1]}")
    if isinstance(table.source, InProcess):  # no task is needed, and a CuPy array stays where it is
        return Problem(table, partial(targets.array_targets, values.ravel(), table.row_starts()))
    table, (name,) = targets.with_columns(table, values)
    return Problem.of_column(table, name)


def _checked_theta(given: Any, space: FeatureSpace) -> np.ndarray:
    width = space.width
    try:
        given = given.to_pandas() if is_cudf(given) else given
        theta = np.asarray(to_host(given))
    except ValueError as error:
        raise InputError(f"theta must be a list of numbers: {error}") from None
    if theta.dtype.kind not in "biuf":
        raise InputError(f"theta must be a list of numbers, not of {theta.dtype}")
    if theta.shape != (width,):
        raise InputError(
            f"theta needs {width} values, one a feature, but has the shape {theta.shape}"
        )
    labelled = isinstance(given, pd.Series) and not is_unlabelled(given.index)
    if labelled and space.names and tuple(map(str, given.index)) != space.names:
        raise InputError(f"the index of theta must be the features in order: {listed(space.names)}")
    if (column := first_true(~np.isfinite(theta))) is not None:
        raise InputError(f"theta must be finite, but its value {column} is {theta[column]}")
    return theta.astype(np.float64)


def _partition_sums(
    targets_of: Callable[[Partition], Array], model: Model, group: Group
) -> dict[int, np.ndarray]:
    parts = [part for part in group.parts if part.rows]
    sums = gradient_sums(group.blocks, {part.block: targets_of(part) for part in parts}, model)
    return {part.number: sums[part.block] for part in parts}


def _merged(results: Sequence[dict[int, np.ndarray]]) -> dict[int, np.ndarray]:
    return {number: sums for result in results for number, sums in result.items()}
