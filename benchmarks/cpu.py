"""Search over real molecules on one core, beside FPSim2, RDKit and Faiss."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import faiss
import numpy as np
from FPSim2 import FPSim2Engine
from FPSim2.io import create_db_file
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator

import sigsim
from harness import begin, report, report_search, timed, timed_once, timed_with_first
from molecules import WIDTH, Molecules

K = 10
QUERIES = 100
FEW_QUERIES = 10  # for the peers that are slow, and gain nothing from more
THRESHOLD = 0.7
MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=WIDTH)


@cache
def parsed(smiles: tuple[str, ...]) -> tuple[list[Chem.Mol], list[Chem.Mol]]:
    """The library, and queries that are held out of it. From here on, this process has one core."""
    os.environ["NUMBA_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    faiss.omp_set_num_threads(1)
    structures = list(map(Chem.MolFromSmiles, smiles))
    held_out = range(0, len(smiles), len(smiles) // QUERIES)[:QUERIES]
    rest = [each for row, each in enumerate(structures) if row not in held_out]
    return rest, [structures[row] for row in held_out]


def rdkit_search(vectors: Sequence[Any], queries: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    scores = np.array([DataStructs.BulkTanimotoSimilarity(query, vectors) for query in queries])
    least = np.partition(scores, -K)[:, -K]
    passed = [np.flatnonzero(own >= cut) for own, cut in zip(scores, least, strict=True)]
    best = np.array(
        [
            rows[np.argsort(-own[rows], kind="stable")[:K]]
            for own, rows in zip(scores, passed, strict=True)
        ]
    )
    return best.ravel(), np.take_along_axis(scores, best, 1).ravel()


def compare_rdkit(hits: Any, vectors: Sequence[Any], queries: Sequence[Any], chart: str) -> float:
    """Its rate."""
    (rows, scores), seconds = timed_once(partial(rdkit_search, vectors, queries[:FEW_QUERIES]))
    np.testing.assert_array_equal(hits["target_id"][: len(rows)], rows)
    np.testing.assert_array_equal(hits["score"][: len(rows)], scores)
    report("RDKit", rate := len(vectors) * FEW_QUERIES / seconds, "pairs/s", chart=chart)
    return rate


def resident(rows: Any, **options: Any) -> sigsim.Signatures:
    return sigsim.from_array(rows, device="cpu", **options).persist()


def bits(molecules: Molecules, _: int) -> None:
    structures, queries = parsed(tuple(molecules.smiles))
    begin(f"{QUERIES} queries over {len(structures):,} molecules as bits")
    pairs, chart = QUERIES * len(structures), "Bits on one core"
    vectors, given = (list(map(MORGAN.GetFingerprint, each)) for each in (structures, queries))
    rows, packed = (
        np.array([np.frombuffer(DataStructs.BitVectToBinaryText(v), np.uint8) for v in each])
        for each in (vectors, given)
    )
    library, loading = timed_once(partial(resident, rows, kind="packed"))
    ours = timed_with_first(partial(library.search, packed, k=K), 5)
    report_search("sigsim", ours, pairs, loading, chart=chart)

    with TemporaryDirectory() as folder:
        path, settings = str(Path(folder, "library.h5")), {"radius": 2, "fpSize": WIDTH}
        numbered = [(structure, row) for row, structure in enumerate(structures)]
        create_db_file(numbered, path, "rdkit", "Morgan", settings)
        engine, loading = timed_once(partial(FPSim2Engine, path))
    theirs = timed_with_first(lambda: [engine.top_k(vector, K, 0.0) for vector in given], 3)
    report_search("FPSim2", theirs, pairs, loading, chart=chart)
    # It scores in float32, and orders ties in its own way.
    np.testing.assert_allclose(ours.result["score"], np.concatenate(theirs.result)["coeff"], 1e-6)

    index = faiss.IndexBinaryFlat(WIDTH)
    loading = timed_once(partial(index.add, rows))[1]
    hamming = timed_with_first(partial(index.search, packed, K), 5)
    report_search("Faiss, by Hamming distance", hamming, pairs, loading, chart=chart)
    nearest = np.sort(np.bitwise_count(rows ^ packed[0]).sum(axis=1))[:K]
    np.testing.assert_array_equal(hamming.result[0][0], nearest)
    compare_rdkit(ours.result, vectors, given, chart)
    report("sigsim over FPSim2", theirs.seconds / ours.seconds, "times", at_least=2)

    begin("The same queries one at a time")
    calls = {
        "sigsim: top 10": lambda n: library.search(packed[n], k=K),
        f"sigsim: threshold {THRESHOLD}": lambda n: library.search(packed[n], threshold=THRESHOLD),
        "FPSim2: top 10": lambda n: engine.top_k(given[n], K, 0.0),
        f"FPSim2: threshold {THRESHOLD}": lambda n: engine.similarity(given[n], THRESHOLD),
        "Faiss, by Hamming distance: top 10": lambda n: index.search(packed[n : n + 1], K),
    }
    found = []
    for what, call in calls.items():
        hits, seconds = timed(lambda call=call: [call(n) for n in range(QUERIES)], 3)
        report(what, seconds / QUERIES, "s")
        found.append(list(map(len, hits)))
    assert found[1] == found[3]


def counts(fingerprint: Callable, width: int | None, molecules: Molecules, _: int) -> None:
    structures, queries = parsed(tuple(molecules.smiles))
    begin(f"{QUERIES} queries over the same as {'' if width else 'un'}folded counts")
    pairs, chart = QUERIES * len(structures), "Counts on one core" if width else ""
    vectors, given = (list(map(fingerprint, each)) for each in (structures, queries))
    rows, listed = ([v.GetNonzeroElements() for v in each] for each in (vectors, given))
    library, loading = timed_once(partial(resident, rows, width=width))
    ours = timed_with_first(partial(library.search, listed, k=K), 5)
    report_search("sigsim", ours, pairs, loading, chart=chart)
    if width:
        cells, wanted = (
            np.float32(each.to_dask_array().compute())
            for each in (library, resident(listed, width=width))
        )
        index = faiss.IndexFlat(width, faiss.METRIC_Jaccard)  # which on counts is Ruzicka
        index.add(cells)
        (scores, _rows), seconds = timed_once(partial(index.search, wanted[:FEW_QUERIES], K))
        report("Faiss", FEW_QUERIES * len(cells) / seconds, "pairs/s", chart=chart)
        np.testing.assert_allclose(ours.result["score"][: scores.size], scores.ravel(), 1e-6)
    rate = compare_rdkit(ours.result, vectors, given, chart)
    report("sigsim over RDKit", pairs / ours.seconds / rate, "times", at_least=100)


CASES = {
    "bits": (bits, 0),
    "folded": (partial(counts, MORGAN.GetCountFingerprint, WIDTH), 0),
    "unfolded": (partial(counts, MORGAN.GetSparseCountFingerprint, None), 0),
}
