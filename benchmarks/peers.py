"""The top k by other libraries on the GPU. Each takes rows from the host, and returns a search."""

from collections.abc import Callable, Iterable

import cupy
import numpy as np
import torch

from baselines import unpacked

K = 10
STEP_SCORES, STEP_ROWS = 1 << 29, 1 << 21
UNPACKED_ROWS = 1 << 19

Search = Callable[[np.ndarray], np.ndarray]  # from queries to their best scores, [query, rank]


def nvmolkit(words: np.ndarray) -> Search:
    from nvmolkit.similarity import crossTanimotoSimilarity

    rows = _on_gpu(words.view(np.int32))

    def search(queries: np.ndarray) -> np.ndarray:
        given, parts = _on_gpu(queries.view(np.int32)), _parts(rows, queries)
        return _best(crossTanimotoSimilarity(given, part).torch() for part in parts)

    return search


def torch_product(words: np.ndarray) -> Search:
    """Common bits by a matrix product in float16, which is exact up to 2,048."""
    rows = torch.empty((len(words), 64 * words.shape[1]), dtype=torch.float16, device="cuda")
    for first in range(0, len(words), UNPACKED_ROWS):
        rows[first : first + UNPACKED_ROWS] = _halves(words[first : first + UNPACKED_ROWS])
    totals = rows.sum(1).float()
    torch.cuda.synchronize()

    def search(queries: np.ndarray) -> np.ndarray:
        given = _halves(queries)
        own = given.sum(1, keepdim=True).float()
        pairs = zip(_parts(rows, queries), _parts(totals, queries), strict=True)
        return _best((shared := given @ part.T) / (own + its - shared) for part, its in pairs)

    return search


def torch_distances(cells: np.ndarray) -> Search:
    """Ruzicka from L1 distances."""
    rows = _on_gpu(cells).float()
    totals = rows.sum(1)
    torch.cuda.synchronize()

    def search(queries: np.ndarray) -> np.ndarray:
        given = _on_gpu(queries).float()
        both, apart = given.sum(1, keepdim=True) + totals, torch.cdist(given, rows, p=1)
        return _best([(both - apart) / (both + apart)])

    return search


def cuvs_distances(cells: np.ndarray | cupy.ndarray) -> Search:
    """It has no Ruzicka, so this gives the least L1 distances."""
    from cuvs.neighbors import brute_force

    rows = cupy.asarray(cells).astype(np.float32, copy=False)
    index = brute_force.build(rows, metric="l1")
    cupy.cuda.Device().synchronize()

    def search(queries: np.ndarray, _kept_alive: cupy.ndarray = rows) -> np.ndarray:
        return brute_force.search(index, cupy.asarray(queries, np.float32), K)[0].copy_to_host()

    return search


def _on_gpu(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).cuda()


def _halves(words: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(unpacked(cupy.asarray(words)).astype(np.float16))


def _parts(rows: torch.Tensor, queries: np.ndarray) -> tuple[torch.Tensor, ...]:
    return rows.split(min(STEP_ROWS, STEP_SCORES // len(queries)))


def _best(parts: Iterable[torch.Tensor]) -> np.ndarray:
    """From each part's scores, [query, row]."""
    found = [scores.topk(min(K, scores.shape[1])).values for scores in parts]
    return torch.cat(found, 1).topk(K).values.cpu().numpy()
