"""Plain ways to the same answers. They share no code with sigsim, and so check it."""

from collections.abc import Callable, Iterable

import cupy
import numpy as np
import pandas as pd

NAIVE = cupy.RawKernel(
    """
extern "C" __global__ void naive(const unsigned short* cells, const unsigned short* query,
                                 const int* weights, long long rows, int width, double* scores) {
    long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int least = 0, most = 0;
    for (int column = 0; column < width; ++column) {
        int cell = cells[row * width + column];
        least += weights[column] * min(cell, (int)query[column]);
        most += weights[column] * max(cell, (int)query[column]);
    }
    scores[row] = most ? (double)least / most : 0;
}""",
    "naive",
)

Blocks = Iterable[Callable[[], cupy.ndarray]]


def naive_search(
    blocks: Blocks, query: np.ndarray, weights: np.ndarray, k: int
) -> tuple[pd.DataFrame, float]:
    """One thread a row over uint16 cells: the hits, and the seconds spent in that kernel alone.

    Such a table takes 2 kB a row, too much for a GPU, so it is unpacked a block at a time.
    """
    query_cells, gpu_weights = unpacked(cupy.asarray(query)), cupy.asarray(weights, np.int32)
    found, first_row, seconds = [], 0, 0.0
    NAIVE.compile()
    for make in blocks:
        cells = unpacked(make())
        rows, width = cells.shape
        scores, start, stop = cupy.empty(rows), cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        arguments = (cells, query_cells, gpu_weights, rows, np.int32(width), scores)
        NAIVE((-(-rows // 256),), (256,), arguments)
        stop.record()
        stop.synchronize()
        seconds += cupy.cuda.get_elapsed_time(start, stop) / 1000
        found.append(_best(scores, 0, first_row, k))
        first_row += rows
    return _merged(found, k), seconds


def popcount_search(
    blocks: Blocks, queries: dict[int, np.ndarray], k: int, weights: np.ndarray | None = None
) -> pd.DataFrame:
    """Tanimoto by CuPy's array operations, for the queries with the given ids."""
    found, first_row = [], 0
    for make in blocks:
        words = make().T.copy()
        for query_id, query in queries.items():
            column = cupy.asarray(query)[:, None]
            both, either = (_bit_sums(w, weights) for w in (words & column, words | column))
            found.append(_best(both / cupy.maximum(either, 1), query_id, first_row, k))
        first_row += words.shape[1]
    return _merged(found, k)


def array_search(rows: cupy.ndarray, queries: np.ndarray, k: int) -> pd.DataFrame:
    """Ruzicka by CuPy's array operations."""
    found = []
    for query_id, query in enumerate(cupy.asarray(queries)):
        least, most = (
            pick(rows, query).sum(axis=1, dtype=np.float64) for pick in (cupy.minimum, cupy.maximum)
        )
        found.append(_best(least / most, query_id, 0, k))
    return _merged(found, k)


def list_search(blocks: Iterable[tuple], queries: dict[int, tuple], k: int) -> pd.DataFrame:
    """Ruzicka by CuPy's array operations, on sorted features with their counts.

    A block also has the start of each row.
    """
    found, first_row = [], 0
    for features, counts, starts in blocks:
        totals = _row_sums(counts, starts)
        for query_id, (own_features, own_counts) in queries.items():
            slots = cupy.minimum(cupy.searchsorted(own_features, features), len(own_features) - 1)
            least = cupy.minimum(own_counts[slots], counts) * (own_features[slots] == features)
            shared = _row_sums(least, starts)
            scores = shared / (int(own_counts.sum()) + totals - shared)
            found.append(_best(scores, query_id, first_row, k))
        first_row += len(totals)
    return _merged(found, k)


def check(hits: pd.DataFrame, expected: pd.DataFrame, tolerance: float = 0) -> None:
    hits = hits[hits["query_id"].isin(expected["query_id"])].reset_index(drop=True)
    closeness = {"rtol": tolerance, "atol": 0} if tolerance else {"check_exact": True}
    pd.testing.assert_frame_equal(hits[expected.columns], expected, **closeness)


def unpacked(words: cupy.ndarray) -> cupy.ndarray:
    bits = cupy.unpackbits(words.view(np.uint8).ravel(), bitorder="little")
    return bits.reshape(-1, 64 * words.shape[-1]).astype(np.uint16)


def _bit_sums(words: cupy.ndarray, weights: np.ndarray | None) -> cupy.ndarray:
    """Of [word, row]. Weights are looked up by the byte."""
    if weights is None:
        return cupy.bitwise_count(words).sum(0)
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little")
    tables = cupy.asarray(weights.reshape(len(words), 8, 8) @ bits)
    octets = words.view(np.uint8).reshape(len(words), -1, 8)
    places = cupy.arange(8)
    return sum(table[places, own].sum(1) for table, own in zip(tables, octets, strict=True))


def _row_sums(values: cupy.ndarray, starts: cupy.ndarray) -> cupy.ndarray:
    return cupy.diff(cupy.append(0, cupy.cumsum(values, dtype=np.int64))[starts])


def _best(scores: cupy.ndarray, query_id: int, first_row: int, k: int) -> np.ndarray:
    rows = cupy.argsort(-scores, kind="stable")[:k]
    return np.column_stack(
        [np.full(len(rows), query_id), first_row + rows.get(), scores[rows].get()]
    )


def _merged(found: list[np.ndarray], k: int) -> pd.DataFrame:
    hits = pd.DataFrame(np.vstack(found), columns=["query_id", "target_id", "score"])
    hits = hits.astype({"query_id": np.int64, "target_id": np.int64})
    hits = hits.sort_values(["query_id", "score", "target_id"], ascending=[True, False, True])
    return hits.groupby("query_id").head(k).reset_index(drop=True)
