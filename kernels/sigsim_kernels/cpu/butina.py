"""Taylor-Butina clustering of a graph in CSR form."""

import numpy as np
from numba import njit


@njit(nogil=True, cache=True)
def butina(starts: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and each cluster's centre.

    Rows become centres in the order of their neighbours' number; among equals the later row comes
    first, as in RDKit. A centre takes those of its neighbours that are still free.
    """
    labels, centres, count = np.full(len(starts) - 1, -1), np.empty(len(starts) - 1, np.int64), 0
    for row in np.argsort(np.diff(starts), kind="mergesort")[::-1]:
        if labels[row] < 0:
            labels[row], centres[count] = count, row
            for other in neighbours[starts[row] : starts[row + 1]]:
                if labels[other] < 0:
                    labels[other] = count
            count += 1
    return labels, centres[:count]
