"""Make the parents of the count benchmarks: unfolded Morgan fingerprints of radius 2."""

import argparse

import pyarrow as pa
import pyarrow.parquet as pq
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecules", help="a Parquet file with a column 'smiles'")
    parser.add_argument("output", help="a Parquet file, to get the columns 'hashes' and 'counts'")
    arguments = parser.parse_args()
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2)
    rows = [
        generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles)).GetNonzeroElements()
        for smiles in pq.read_table(arguments.molecules)["smiles"].to_pylist()
    ]
    hashes = pa.array([list(row) for row in rows], pa.list_(pa.uint32()))
    counts = pa.array([list(row.values()) for row in rows], pa.list_(pa.uint16()))
    table = pa.table({"hashes": hashes, "counts": counts})
    pq.write_table(table, arguments.output, compression="zstd")


if __name__ == "__main__":
    main()
