"""Top-10 search over real molecules on one core, beside FPSim2 (bits) and RDKit (counts)."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from FPSim2 import FPSim2Engine
from FPSim2.io import create_db_file
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator

import sigsim
from harness import report, timed, verdict

K = 10
QUERIES = 100
WIDTH = 1024
MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=WIDTH)


def compare(peer: str, seconds: float, ours: float, pairs: int, at_least: float) -> None:
    report(peer, pairs / seconds, "pairs/s")
    report("sigsim", pairs / ours, "pairs/s")
    report(f"sigsim over {peer}", seconds / ours, "times", at_least=at_least)


def bits(molecules: Sequence[Chem.Mol], queries: Sequence[Chem.Mol]) -> None:
    print("Bits")
    with TemporaryDirectory() as folder:
        path, settings = str(Path(folder, "library.h5")), {"radius": 2, "fpSize": WIDTH}
        numbered = [(molecule, row) for row, molecule in enumerate(molecules)]
        create_db_file(numbered, path, "rdkit", "Morgan", settings)
        engine = FPSim2Engine(path)
    vectors = [MORGAN.GetFingerprint(query) for query in queries]
    theirs, seconds = timed(lambda: [engine.top_k(vector, K, 0.0) for vector in vectors], 5)

    rows, given = (
        np.array(list(map(MORGAN.GetFingerprintAsNumPy, m))) for m in (molecules, queries)
    )
    library = sigsim.from_array(rows, device="cpu").persist()
    hits, ours = timed(partial(library.search, given, k=K), 5)
    # FPSim2 scores in float32, and orders ties in its own way.
    np.testing.assert_allclose(hits["score"], np.concatenate(theirs)["coeff"], rtol=1e-6)
    compare("FPSim2", seconds, ours, len(molecules) * len(queries), 2)


def counts(
    name: str,
    fingerprint: Callable,
    width: int | None,
    molecules: Sequence[Chem.Mol],
    queries: Sequence[Chem.Mol],
) -> None:
    print(f"{name} counts")
    vectors, query_vectors = (list(map(fingerprint, each)) for each in (molecules, queries))
    bulk = DataStructs.BulkTanimotoSimilarity
    scores, seconds = timed(lambda: [bulk(query, vectors) for query in query_vectors], 1)

    rows, given = ([v.GetNonzeroElements() for v in each] for each in (vectors, query_vectors))
    library = sigsim.from_array(rows, width=width, device="cpu").persist()
    hits, ours = timed(partial(library.search, given, k=K), 5)
    best = np.argsort(-np.array(scores), axis=1, kind="stable")[:, :K]
    np.testing.assert_array_equal(hits["target_id"], best.ravel())
    np.testing.assert_array_equal(hits["score"], np.take_along_axis(np.array(scores), best, 1).flat)
    compare("RDKit", seconds, ours, len(molecules) * len(queries), 100)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecules", help="a Parquet file with a column 'smiles'")
    parser.add_argument("queries", help=f"a CSV file with one; its first {QUERIES} rows are used")
    arguments = parser.parse_args()
    os.environ["NUMBA_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    frames = pd.read_parquet(arguments.molecules), pd.read_csv(arguments.queries, nrows=QUERIES)
    molecules, queries = (list(map(Chem.MolFromSmiles, frame["smiles"])) for frame in frames)
    print(f"{len(queries)} queries over {len(molecules):,} molecules")
    bits(molecules, queries)
    counts("Folded", MORGAN.GetCountFingerprint, WIDTH, molecules, queries)
    counts("Unfolded", MORGAN.GetSparseCountFingerprint, None, molecules, queries)
    return verdict()


if __name__ == "__main__":
    sys.exit(main())
