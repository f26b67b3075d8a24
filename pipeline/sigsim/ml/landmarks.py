"""A row's similarities to a few chosen rows, as coordinates for methods that need vectors."""

from numbers import Integral
from typing import Any

import dask.array as da
import numpy as np

from sigsim.errors import InputError, require_count
from sigsim.ml.stages import sampled_rows
from sigsim.search.alignment import prepare_queries, table_like
from sigsim.search.options import ScoringOptions
from sigsim.search.scores import score_array
from sigsim.signatures import unwrapped
from sigsim.table.table import Table

DEFAULT_COUNT = 100


def chosen_landmarks(table: Table, given: Any, options: ScoringOptions, seed: int) -> Table:
    """A random sample of the table, if a number is given; else anything that may be queries."""
    if isinstance(given, Integral | float | None):
        require_count("landmarks", given)
        return table.take(sampled_rows(table.rows, int(given or DEFAULT_COUNT), seed)).on_host()
    library = table.as_library()
    landmarks = table_like(library, unwrapped(given), "the landmarks")
    prepare_queries(table, landmarks, options)  # refuses what a search would
    landmarks = landmarks.in_space_of(library).on_host()
    if not landmarks.rows:
        raise InputError("there are no landmarks")
    return landmarks


def similarities(table: Table, landmarks: Table, options: ScoringOptions) -> da.Array:
    """[row, landmark], in blocks of whole rows on the device; by size, if `absolute`."""
    scores = score_array(table, prepare_queries(table, landmarks, options)).rechunk({1: -1})
    return scores.map_blocks(np.abs, meta=scores._meta) if options.absolute else scores
