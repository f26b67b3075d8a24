"""The answers of RDKit, scikit-bio, vegan and sourmash on real data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import squareform

import sigsim
from reference import assert_matches_peer, assert_same, columns, metric_options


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


FINGERPRINTS = {"bits": "morgan", "counts": "morgan-counts", "unfolded": "morgan-unfolded"}


def lipophilicity(molecules, **options):
    return sigsim.read(molecules / "Lipophilicity.csv", id="CMPD_CHEMBLID", **options)


def twenty(table, name):
    ids = columns(table)[name]
    return table.where(f"{name} in {tuple(ids[:: len(ids) // 20][:20])}")


@pytest.mark.parametrize("kind", FINGERPRINTS)
def test_smiles(kind, molecules, rdkit, device):
    options = {"fingerprint": FINGERPRINTS[kind], "width": None if kind == "unfolded" else 1024}
    library = lipophilicity(molecules, device=device, **options).persist()
    queries = twenty(library, "CMPD_CHEMBLID")
    for metric in ["tanimoto", "dice", "tversky"] + ["cosine"] * (kind == "bits"):
        hits = library.search(queries, **metric_options(metric))
        assert_matches_peer(hits, molecules / "expected" / f"lipo_{kind}_{metric}.csv")


# RDKit's time for all rows would be a large share of a run without a GPU.
@pytest.mark.parametrize("every", [pytest.param(1, marks=pytest.mark.gpu), 20])
@pytest.mark.parametrize("kind", ["bits", "counts"])
def test_178_190_molecules(kind, every, molecules, rdkit, tmp_path):
    path, expected = (
        molecules / "library.parquet",
        molecules / "expected" / f"library_{kind}_tanimoto.csv",
    )
    if every > 1:  # any share of the rows that holds the peer's hits has the same best ten
        rows = pd.read_parquet(path)
        kept = rows["id"].isin(pd.read_csv(expected)["target_id"]) | (rows.index % every == 0)
        rows[kept].to_parquet(path := tmp_path / "share.parquet", index=False)
    options = {"fingerprint": FINGERPRINTS[kind], "width": 1024, "device": "cpu"}
    sigsim.read(path, **options).write(tmp_path / "a.sigs")
    queries = twenty(lipophilicity(molecules, device="cpu"), "CMPD_CHEMBLID")
    for device in ("cpu", "auto"):  # one test for both, since RDKit takes most of the time
        hits = sigsim.read(tmp_path / "a.sigs", device=device).search(queries)
        assert_matches_peer(hits, expected)


def test_molecules_that_rdkit_cannot_parse(molecules, rdkit, device):
    options = {"id": "num", "fingerprint": "morgan-counts", "width": 1024, "device": device}
    with pytest.raises(sigsim.InputError, match=r"BBBP.csv, line 61 \(row 59\): .*valence"):
        sigsim.read(molecules / "BBBP.csv", **options).persist()
    with pytest.warns(sigsim.SkippedRowWarning) as warned:
        library = sigsim.read(molecules / "BBBP.csv", on_error="skip", **options).persist()
    unparsable = pd.read_csv(molecules / "expected" / "bbbp_unparsable.csv", dtype=str)
    assert list(library.skipped()["id"]) == list(unparsable["num"])
    assert (len(warned), len(library)) == (11, 2039)
    hits = library.search(twenty(library, "num"))
    assert_matches_peer(hits, molecules / "expected" / "bbbp_counts_tanimoto.csv")


def assert_distances(library, metric, path):
    distances = library.distances(metric=metric)
    expected = pd.read_csv(path, dtype={"query_id": str, "target_id": str})
    found = [distances.loc[query, target] for query, target, _ in expected.to_numpy()]
    np.testing.assert_allclose(found, 1 - expected["score"], rtol=0, atol=1e-12)
    # `squareform` insists on symmetry and a zero diagonal.
    assert len(squareform(distances)) == len(expected)


@pytest.mark.parametrize("metric", ["ruzicka", "braycurtis"])
@pytest.mark.parametrize("name", ["dune", "varespec", "BCI"])
def test_vegans_tables(name, metric, microbiome, device):
    library = sigsim.read(microbiome / f"{name}.csv", device=device)
    assert_distances(library, metric, microbiome / "expected" / f"{name}_{metric}.csv")


@pytest.mark.parametrize("suffix", ["biom", "tsv"])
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
def test_a_microbiome_table(name, metric, normalize, suffix, microbiome, biom, device):
    library = sigsim.read(microbiome / f"feature-table.{suffix}", device=device, partition_rows=20)
    library = library.normalize() if normalize else library
    assert_distances(library, metric, microbiome / "expected" / f"feature-table_{name}.csv")


@pytest.mark.filterwarnings("ignore:.*has no sketch of ksize")
@pytest.mark.parametrize("stored", [False, True])
def test_genome_sketches(stored, sketches, sourmash, device, tmp_path):
    libraries = []
    for ksize in (21, 31, 51):
        library = sigsim.read([sketches / "*.sig", sketches / "*.zip"], ksize=ksize, device=device)
        if stored:
            library.write(tmp_path / f"{ksize}.sigs")
            library = sigsim.read(tmp_path / f"{ksize}.sigs", device=device)
        libraries.append(library.persist())
    ids = [id for library in libraries for id in columns(library)["id"]]
    assert sorted(ids) == sorted(pd.read_csv(sketches / "manifest.csv")["id"])
    for metric in ("jaccard", "containment", "ruzicka"):
        hits = pd.concat([library.neighbors(k=20, metric=metric) for library in libraries])
        expected = pd.read_csv(sketches / "expected" / f"{metric}.csv")
        both = expected.merge(hits, "left", ["query_id", "target_id"])
        np.testing.assert_allclose(both["score_y"], both["score_x"], rtol=0, atol=1e-12)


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
