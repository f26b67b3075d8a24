"""Taylor-Butina clustering of a graph in CSR form."""

import numpy as np

from sigsim_kernels.cpu.compiling import kernel


def butina(starts: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and each cluster's centre.

    Rows become centres in the order of their neighbours' number; among equals the later row comes
    first, as in RDKit. A centre takes those of its neighbours that are still free.
    """
    order = np.argsort(np.diff(starts), kind="stable")[::-1].copy()  # Numba's is slow to compile
    labels, centres = np.full(len(order), -1), np.empty(len(order), np.int64)
    return labels, centres[: _gather(labels, centres, order, starts, neighbours)]


@kernel
def _gather(
    labels: np.ndarray,
    centres: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
) -> int:
    """Returns the number of clusters."""
    count = 0
    for row in order:
        if labels[row] < 0:
            labels[row], centres[count] = count, row
            for other in neighbours[starts[row] : starts[row + 1]]:
                if labels[other] < 0:
                    labels[other] = count
            count += 1
    return count
