"""MaxMin picking: each pick is the row least similar to its nearest among those picked before."""

from typing import Any

import numpy as np

from sigsim.errors import InputError, checked_count, require_flag
from sigsim.ml.landmarks import similarities
from sigsim.ml.stages import (
    block_results,
    checked_seed,
    gathered,
    on_its_device,
    require_rows,
    scoring_options,
)
from sigsim.runtime.progress import progress
from sigsim.search.options import ScoringOptions
from sigsim.signatures import Signatures, table_of
from sigsim.table.table import Table
from sigsim_kernels.arrays import Array, to_host

CANDIDATES = 1024
SCORED_AT_ONCE = 64  # picks, which bounds the scores of a partition


def pick_diverse(
    library: Signatures,
    n: int,
    *,
    first: Any = None,
    seed: int = 0,
    as_column: bool = False,
    metric: str = "ruzicka",
    **scoring: Any,
) -> Array:
    """The row numbers of n diverse rows, in the order of picking, on the table's device.

    first: the numbers of rows to start from, which count towards n. By default `seed` draws one.
    as_column: instead, give each row its place in that order, or -1, for `join`.

    A tie goes to the earlier row. `scoring` takes the other scoring options of `search`.
    """
    table, options = table_of(library, "pick_diverse"), scoring_options(metric, scoring)
    checked_count("n", n)
    require_flag("as_column", as_column)
    require_rows(table, n, f"picking {n:,}")
    picks = _first_picks(first, table.rows, n, checked_seed(seed))
    held, nearest, new = table.for_many_passes(()), np.full(table.rows, -np.inf), picks
    with progress("pick", n, "rows") as advance:
        while len(picks) < n:
            advance(len(new))
            _raise_nearest(nearest, held, np.sort(new), options)
            new = _next_picks(nearest, held, n - len(picks), options)
            picks = np.append(picks, new)
    if not as_column:
        return on_its_device(table, picks)
    places = np.full(table.rows, -1)
    places[picks] = np.arange(n)
    return on_its_device(table, places)


def _first_picks(given: Any, rows: int, most: int, seed: int) -> np.ndarray:
    if given is None:
        return np.random.default_rng(seed).integers(rows, size=1)
    try:
        picks = np.atleast_1d(to_host(given))
    except ValueError:  # a ragged list
        picks = np.empty(0)
    valid = picks.ndim == 1 and picks.dtype.kind in "iu" and 0 < len(picks) <= most
    if not valid or picks.min() < 0 or picks.max() >= rows or len(np.unique(picks)) < len(picks):
        raise InputError(f"first must be 1 to {most:,} different row numbers, below {rows:,}")
    return picks.astype(np.int64)


def _raise_nearest(
    nearest: np.ndarray, table: Table, picks: np.ndarray, options: ScoringOptions
) -> None:
    """`nearest` holds each row's highest score against a pick, and infinity for the picks."""
    for start in range(0, len(picks), SCORED_AT_ONCE):
        scores = similarities(table, table.take(picks[start : start + SCORED_AT_ONCE]), options)
        highest = block_results("pick", table, scores, [_highest] * scores.numblocks[0])
        np.maximum(nearest, np.concatenate(highest), out=nearest)
    nearest[picks] = np.inf


def _highest(scores: Array) -> np.ndarray:
    return to_host(scores.max(axis=1))


def _next_picks(
    nearest: np.ndarray, table: Table, most: int, options: ScoringOptions
) -> np.ndarray:
    """As many as are certain without another pass over the table.

    A row's `nearest` only rises. So picking may go on among the best candidates for as long as the
    best of them still beats what the best other row was.
    """
    count = min(CANDIDATES + 1, len(nearest))
    limit = np.partition(nearest, count - 1)[count - 1]
    below = np.flatnonzero(nearest < limit)
    rows = np.sort(np.append(below, np.flatnonzero(nearest == limit)[: count - len(below)]))
    last = rows[nearest[rows] == limit][-1]  # every other row ranks after this one
    candidates = table.take(rows)
    scores = to_host(gathered(table, similarities(candidates, candidates.on_host(), options)))
    own, picks = nearest[rows], list[int]()
    while len(picks) < most:
        best = int(own.argmin())
        if own[best] == np.inf or (
            count < len(nearest) and (own[best], rows[best]) > (limit, last)
        ):
            break
        picks.append(rows[best])
        own = np.maximum(own, scores[:, best])
        own[best] = np.inf
    return np.array(picks)
