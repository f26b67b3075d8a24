"""Keep one hit for each event in a record."""

import numpy as np

from sigsim_kernels.cpu.compiling import kernel


@kernel
def separated(queries: np.ndarray, places: np.ndarray, least: int) -> np.ndarray:
    """For ranked hits: whether each is at least this far from its query's better ones that stay."""
    stays, start = np.ones(len(queries), np.bool_), 0
    while start < len(queries):
        stop = np.searchsorted(queries, queries[start], side="right")
        order = start + np.argsort(places[start:stop])
        in_order = places[order]
        for hit in range(start, stop):
            if stays[hit]:
                first = np.searchsorted(in_order, places[hit] - least, side="right")
                stays[order[first : np.searchsorted(in_order, places[hit] + least)]] = False
                stays[hit] = True
        start = stop
    return stays
