"""What every stage does with its options and its results."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from sigsim.errors import InputError, checked_count, require_choice, suggestion
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import blocks_of, constant, tasks
from sigsim.search.options import ScoringOptions
from sigsim.table.arrays import empty_like_blocks, stack_chunks
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, module_of, to_device

LARGEST_SEED = 2**32 - 1


def scoring_options(metric: str, more: Mapping[str, Any] | None) -> ScoringOptions:
    """`more` are the other scoring options of `search`."""
    known = ScoringOptions._fields[1:]
    if not isinstance(more, Mapping | None):
        raise InputError(f"metric_params must be a dict, not {type(more).__name__}")
    for name in more or ():
        if name not in known:
            raise InputError(f"there is no option {name!r}{suggestion(name, known)}")
    options = ScoringOptions("dice" if metric == "braycurtis" else metric, **(more or {}))
    options.unweighted()
    return options


def method_options(
    method: str, takes: Mapping[str, Collection[str]], **given: Any
) -> dict[str, Any]:
    """Those that are set, once it is known that the method has a use for each."""
    require_choice("method", method, takes)
    given = {name: value for name, value in given.items() if value is not None}
    if unused := [name for name in given if name not in takes[method]]:
        raise InputError(f"the method {method} takes no {' or '.join(unused)}")
    return given


def checked_seed(seed: Any) -> int:
    if checked_count("seed", seed, least=0) > LARGEST_SEED:
        raise InputError(f"seed must be a whole number from 0 to {LARGEST_SEED}, not {seed!r}")
    return int(seed)


def require_rows(table: Table, least: int, purpose: str) -> None:
    if table.rows < least:
        raise InputError(
            f"{purpose} needs at least {least:,} rows, but {table.name} has {table.rows:,}"
        )


def sampled_rows(rows: int, count: int, seed: int) -> np.ndarray:
    """Ascending; all of them, if there are no more."""
    return np.sort(np.random.default_rng(seed).choice(rows, min(count, rows), replace=False))


def on_its_device(table: Table, array: Array) -> Array:
    return to_device(array, gpu=table.device.gpu_here)


def block_results(
    name: str, table: Table, array: da.Array, functions: Sequence[Callable[[Array], Any]]
) -> tuple[Any, ...]:
    """Of a function for each block of rows."""
    pairs = zip(functions, blocks_of(array.rechunk({1: -1} if array.ndim > 1 else {})), strict=True)
    return compute(tasks(name, pairs), gpu=table.device.gpu)


def gathered(table: Table, array: da.Array) -> Array:
    """One array on the table's device. `compute` alone would run many tasks on one GPU at once."""
    move = partial(to_device, gpu=table.device.gpu_here)
    blocks = block_results("gather", table, array, [move] * array.numblocks[0])
    return blocks[0] if len(blocks) == 1 else module_of(blocks[0]).concatenate(blocks)


def by_rows(
    function: Callable[[Array], Array], array: da.Array, row_shape: tuple[int, ...], meta: Array
) -> da.Array:
    """A Dask array of the function's result for each block of whole rows."""
    chunks = list(zip(blocks_of(array.rechunk({1: -1})), array.chunks[0], strict=True))
    return stack_chunks("predict", function, chunks, row_shape, meta)


def as_blocks(table: Table, values: np.ndarray) -> da.Array:
    """Values for the table's rows, in the chunks of its other arrays and on its device."""
    lengths = [length for length in table.source.lengths() if length] or [0]
    pieces = np.split(values, np.cumsum(lengths)[:-1])
    chunks = [(constant("values", piece), len(piece)) for piece in pieces]
    meta = empty_like_blocks(table, values.ndim, values.dtype)
    move = partial(to_device, gpu=table.device.gpu)
    return stack_chunks("values", move, chunks, values.shape[1:], meta)
