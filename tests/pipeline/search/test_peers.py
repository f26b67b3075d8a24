"""The answers of RDKit, scikit-bio, vegan and sourmash on real data."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import squareform

import sigsim
from reference import assert_matches_peer, assert_same, metric_options


@pytest.mark.parametrize("metric", ["tanimoto", "dice", "tversky", "cosine"])
def test_bits(metric, molecules, device):
    library = sigsim.read(molecules / "lipo_morgan2_1024.fps", device=device)
    hits = library.search(library, **metric_options(metric))
    assert_matches_peer(hits, molecules / "expected" / f"lipo_bits_{metric}.csv")


@pytest.mark.parametrize("metric", ["tanimoto", "dice", "tversky"])
@pytest.mark.parametrize("kind", ["counts", "unfolded"])
def test_counts(metric, kind, molecules, device):
    unfolded = molecules / "lipo_unfolded.parquet"
    if kind == "counts":
        matrix = scipy.sparse.load_npz(molecules / "lipo_counts_1024.npz")
        library = sigsim.from_array(matrix, pd.read_parquet(unfolded)["id"], device=device)
    else:
        library = sigsim.read(unfolded, signature="hashes", counts="counts", device=device)
    assert library._table.summary().encodings == {"CSR uint8 with a 1024-bit filter"}
    hits = library.search(library, **metric_options(metric))
    assert_matches_peer(hits, molecules / "expected" / f"lipo_{kind}_{metric}.csv")


@cache
def library_fingerprints(path):
    from rdkit import Chem
    from rdkit.Chem import rdFingerprintGenerator

    frame = pd.read_parquet(path, columns=["id", "smiles"])
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    counts = np.empty((len(frame), 1024), np.uint16)
    for row, smiles in enumerate(frame["smiles"]):
        counts[row] = generator.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(smiles))
    return counts, frame["id"]


def test_counts_of_178_190_molecules(molecules, device):
    pytest.importorskip("rdkit", reason="needs RDKit")
    library = sigsim.from_array(*library_fingerprints(molecules / "library.parquet"), device=device)
    matrix = scipy.sparse.load_npz(molecules / "lipo_counts_1024.npz")
    ids = pd.read_parquet(molecules / "lipo_unfolded.parquet")["id"]
    hits = library.search(sigsim.from_array(matrix[::210], ids[::210], device=device))
    assert_matches_peer(hits, molecules / "expected" / "library_counts_tanimoto.csv")


@pytest.mark.parametrize(
    ("name", "metric", "normalize"),
    [
        ("ruzicka", "ruzicka", False),
        ("braycurtis", "braycurtis", False),
        ("braycurtis_relative", "braycurtis", True),
        ("jaccard_presence", "jaccard", False),
        ("cosine", "cosine", False),
        ("pearson", "pearson", False),
    ],
)
def test_distances_of_a_microbiome_table(name, metric, normalize, microbiome, device):
    table = pd.read_csv(microbiome / "feature-table.tsv", sep="\t", skiprows=1, index_col=0).T
    library = sigsim.from_array(table.to_numpy(), table.index, device=device, partition_rows=20)
    distances = (library.normalize() if normalize else library).distances(metric=metric)
    expected = pd.read_csv(microbiome / "expected" / f"feature-table_{name}.csv")
    found = [distances.loc[query, target] for query, target, _ in expected.to_numpy()]
    np.testing.assert_allclose(found, 1 - expected["score"], rtol=0, atol=1e-12)
    # `squareform` insists on symmetry and a zero diagonal.
    assert len(squareform(distances)) == len(expected)


@pytest.mark.parametrize("metric", ["jaccard", "containment", "ruzicka"])
def test_genome_sketches(metric, sketches, device):
    files = ["47.fa.sig", "63.fa.sig", "47+63-multisig.sig"]
    records = [record for name in files for record in json.loads((sketches / name).read_text())]
    frame = pd.DataFrame([sketch for record in records for sketch in record["signatures"]])
    options = {"signature": "mins", "counts": "abundances", "id": "md5sum"}
    library = sigsim.from_frame(frame[list(options.values())], device=device, **options)
    hits = library.neighbors(k=7, metric=metric)
    expected = pd.read_csv(sketches / "expected" / f"{metric}.csv")
    both = hits.merge(expected, on=["query_id", "target_id"])
    assert len(both) == 56
    np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["lipo_morgan2_1024.fps", "chebi_rdmaccs.fps"])
def test_partitions_and_devices_agree_bit_for_bit(name, molecules, device):
    whole = sigsim.read(molecules / name, device="cpu")
    split = sigsim.read(molecules / name, device=device, partition_rows=333)
    assert whole.npartitions == 1
    assert split.npartitions > 5
    for options in ({}, {"threshold": 0.7, "weights": np.arange(whole.width, 0, -1)}):
        expected = whole.search(whole, **options)
        assert_same(split.search(split, **options), expected)
        assert_same(split.persist().search(whole, **options), expected)
