"""The real molecules from which the benchmarks' tables are grown."""

from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse

WIDTH = 1024
MOLECULES_A_TASK = 2000


class Molecules(NamedTuple):
    """With the entries of their unfolded Morgan fingerprints of radius 2."""

    smiles: list[str]
    owners: np.ndarray
    features: np.ndarray
    counts: np.ndarray

    def folded(self, width: int = WIDTH) -> scipy.sparse.csr_matrix:
        places = self.owners, self.features % width
        return scipy.sparse.csr_matrix((self.counts, places), (len(self.smiles), width))

    def words(self, width: int = WIDTH) -> np.ndarray:
        """As packed bits."""
        words = np.zeros((len(self.smiles), -(-width // 64)), np.uint64)
        places, bits = np.divmod(self.features % width, 64)
        np.bitwise_or.at(words, (self.owners, places), 1 << bits)
        return words


def read_molecules(path: str, most: int | None = None) -> Molecules:
    smiles = pq.read_table(path, columns=["smiles"])["smiles"].to_pylist()[:most]
    shares = [smiles[n : n + MOLECULES_A_TASK] for n in range(0, len(smiles), MOLECULES_A_TASK)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        rows = list(chain.from_iterable(pool.map(_fingerprints, shares)))
    return Molecules(
        smiles,
        np.repeat(np.arange(len(rows)), [len(row) for row in rows]),
        np.fromiter(chain.from_iterable(rows), np.uint64),
        np.fromiter(chain.from_iterable(row.values() for row in rows), np.uint16),
    )


def _fingerprints(smiles: list[str]) -> list[dict[int, int]]:
    from rdkit import Chem
    from rdkit.Chem import rdFingerprintGenerator

    make = rdFingerprintGenerator.GetMorganGenerator(radius=2).GetSparseCountFingerprint
    return [make(Chem.MolFromSmiles(each)).GetNonzeroElements() for each in smiles]
