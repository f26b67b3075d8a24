"""RDKit's answers on real molecules."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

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
    frame = pd.read_parquet(molecules / "lipo_unfolded.parquet")
    if kind == "counts":
        library = sigsim.read(molecules / "lipo_counts_1024.npz", device=device)
        matrix = scipy.sparse.load_npz(molecules / "lipo_counts_1024.npz")
    else:
        starts = np.cumsum([0, *map(len, frame["hashes"])])
        entries = np.concatenate(frame["counts"]), np.concatenate(frame["hashes"]), starts
        matrix = scipy.sparse.csr_matrix(entries, (len(frame), 2**32))
        library = sigsim.from_array(matrix, device=device)
    hits = library.search(matrix[::210], **metric_options(metric))
    ids = frame["id"].to_numpy()
    hits = hits.assign(query_id=ids[210 * hits["query_id"]], target_id=ids[hits["target_id"]])
    assert_matches_peer(hits, molecules / "expected" / f"lipo_{kind}_{metric}.csv")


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
