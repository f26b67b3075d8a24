import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import reference
import sigsim
from reference import as_dicts, assert_same, on_host

RNG = np.random.default_rng(0)
COUNTS = reference.families_of_counts(RNG, 30, 60, 8)
COUNTS[4] = 0
IDS = np.append(
    np.uint64([2**64 - 1, 2**53, 2**53 + 1, 1]), RNG.integers(2**64, size=56, dtype="u8")
)
DICTS = as_dicts(COUNTS, IDS)
REPEATED = [RNG.permutation(np.repeat(IDS, row)) for row in COUNTS]
EXPECTED = reference.hits(reference.scores(COUNTS, COUNTS[:6]))
SPLIT_IDS = [np.tile(np.uint64(list(row)), 2) for row in DICTS]
SPLIT_COUNTS = [np.tile(list(row.values()), 2) / 2 for row in DICTS]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"h": REPEATED}, {"kind": "hashed"}),
        ({"h": [ids.view(np.int64) for ids in REPEATED]}, {"kind": "hashed"}),
        ({"h": SPLIT_IDS, "n": SPLIT_COUNTS}, {"counts": "n"}),
        (
            {
                "h": [np.uint64(list(row)) for row in DICTS],
                "n": [np.uint8(list(row.values())) for row in DICTS],
            },
            {"signature": "h", "counts": "n", "kind": "hashed"},
        ),
    ],
)
def test_columns_of_ids_in_any_order_with_repeats(columns, options, as_frame, device, tmp_path):
    frame = pd.DataFrame(columns)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=20)
    options = {**options, "device": device, "partition_rows": 8}
    read = sigsim.read(tmp_path / "a.parquet", **options)
    for library in (sigsim.from_frame(as_frame(frame), **options), read):
        assert (library.width, library.columns) == (2**64, [])
        assert_same(library.search(DICTS[:6]), EXPECTED)
        assert_same(library.search(read.where("id < 6")), EXPECTED)


@pytest.mark.parametrize(
    "rows", [DICTS, REPEATED, [r.tolist() for r in REPEATED], pd.Series(REPEATED)]
)
def test_pythons_collections(rows, device):
    library = sigsim.from_array(rows, kind="hashed", device=device, partition_rows=8)
    assert_same(library.search(rows[:6]), EXPECTED)
    assert_same(library.search(rows[0]), EXPECTED[:10])


def test_sets_and_matrices_of_ids(device):
    minhashes = np.array([[7, 9, 2**40], [9, 7, 7], [-1, 1, 2]])
    for rows in (minhashes, da.from_array(minhashes, chunks=2)):
        library = sigsim.from_array(rows, kind="hashed", device=device)
        assert on_host(library.score({7, 9})).ravel().tolist() == [2 / 3, 2 / 3, 0]
        assert on_host(library.score(np.uint64([2**64 - 1]))).ravel().tolist() == [0, 0, 1 / 3]


def test_the_columns_of_a_sparse_matrix_as_ids(device, tmp_path):
    small, ids = scipy.sparse.csr_matrix(COUNTS), np.arange(60) << 26
    wide = scipy.sparse.csr_matrix((small.data, ids[small.indices], small.indptr), (30, 2**32))
    scipy.sparse.save_npz(tmp_path / "a.npz", wide)
    library = sigsim.read(tmp_path / "a.npz", kind="hashed", device=device)
    assert_same(library.search(wide[:6]), EXPECTED)
    assert_same(library.search(as_dicts(COUNTS[:6], ids)), EXPECTED)
    assert_same(sigsim.from_array(wide, device=device).search(as_dicts(COUNTS[:6], ids)), EXPECTED)
    array = sigsim.to_sparse_dask_array(wide, device=device, partition_rows=8)
    assert (on_host(array) != wide).nnz == 0


def test_ids_below_a_width_are_columns(device):
    library = sigsim.from_array(as_dicts(COUNTS, range(60)), width=60, device=device)
    np.testing.assert_array_equal(on_host(library.to_dask_array()), COUNTS)
    weights = np.arange(60)
    expected = reference.hits(reference.scores(COUNTS, COUNTS[:3], weights=weights))
    assert_same(library.search(COUNTS[:3], weights=weights), expected)
    with pytest.raises(sigsim.InputError, match="row 1: the feature id 60 is not below the width"):
        library.search([{1: 1}, {60: 1}])
    for ids in ([1, 2], [[1, 2], [3]]):
        with pytest.raises(sigsim.InputError, match="if these are feature ids, give them as sets"):
            library.search(ids)


def test_a_column_of_dicts_is_pointed_to_from_array():
    with pytest.raises(sigsim.InputError, match="use from_array"):
        sigsim.from_frame(pd.DataFrame({"h": DICTS}), kind="hashed", device="cpu")


def test_repeats_add_without_wrapping(device):
    frame = pd.DataFrame({"h": [[5, 5, 1]], "n": [np.uint8([200, 100, 0])]})
    library = sigsim.from_frame(frame, counts="n", device=device)
    assert library.search({5: 600})["score"].tolist() == [0.5]


def test_rows_and_partitions_without_features(as_frame, device):
    frame = as_frame(pd.DataFrame({"h": [[3], [], [], [], [], [3, 4]]}))
    library = sigsim.from_frame(frame, kind="hashed", device=device, partition_rows=2)
    assert on_host(library.score([3])).ravel().tolist() == [1, 0, 0, 0, 0, 0.5]


@pytest.mark.parametrize(
    ("ids", "counts", "message"),
    [
        (None, [1.0], "the signature is null"),
        ([1], None, "the signature is null"),
        ([1, None], [1.0, 1.0], "is missing"),
        ([1, 2], [1.0], "2 feature ids, but 1 counts"),
        ([1, 2], [1.0, np.inf], "column 2: the value inf is not finite"),
        ([2, 1], [-3.0, 1.0], "column 2: the value -3.0 is negative"),
    ],
)
def test_a_bad_row_is_named(ids, counts, message, device, tmp_path):
    table = pa.table({"h": [[1], [], ids], "n": [[1.0], [], counts]})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(sigsim.InputError, match=f"a.parquet, row 2.*{message}"):
        sigsim.read(tmp_path / "a.parquet", counts="n", device=device).search([1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signature": "x", "kind": "hashed"}, "'x' holds .*, not lists of whole feature ids"),
        ({"signature": "h", "counts": "m"}, "'m' holds int64, not lists of counts"),
        ({"signature": "h", "counts": "gone"}, "no column 'gone'"),
        ({"signature": ["h", "x"], "kind": "hashed"}, "one column of lists"),
        ({"signature": "h", "counts": "x", "kind": "dense"}, "counts go with the kind 'hashed'"),
        ({"signature": "h"}, "row 1.*set kind to 'hashed'"),
    ],
)
def test_bad_options_are_named(options, message):
    frame = pd.DataFrame({"h": [[1], [2, 3]], "x": [[0.5], [1.0, 2.0]], "m": [1, 2]})
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.from_frame(frame, device="cpu", **options).persist()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda library: library.search(COUNTS[0]), "repeats 0"),
        (lambda library: library.search(scipy.sparse.csr_matrix(COUNTS)), "width 60.*hashed"),
        (lambda library: library.search(pd.Series({100: 2, 200: 1})), "pass its to_dict"),
        (lambda library: library.search([1.5]), "1.5 is not a 64-bit whole number"),
        (lambda library: library.search(np.array([1.0])), "must be whole numbers"),
        (lambda library: library.search([2**64]), "not a 64-bit whole number"),
        (lambda library: library.search({1: "a"}), "counts must be numbers"),
        (lambda library: library.search([1], weights=[1]), "weights need a fixed set"),
        (lambda library: library.search([1], metric="pearson"), "pearson needs a fixed set"),
        (lambda library: library.to_dask_array(sparse=True), "too many columns"),
    ],
)
def test_what_hashed_features_rule_out(use, message):
    with pytest.raises(sigsim.InputError, match=message):
        use(sigsim.from_array(DICTS, device="cpu"))


def test_long_rows_make_shorter_partitions(monkeypatch, tmp_path):
    monkeypatch.setattr("sigsim.inputs.options.PARTITION_BYTES", 120_000)
    frame = pd.DataFrame({"h": [[1]] * 20 + [np.arange(2000)] * 20})
    frame.to_parquet(tmp_path / "a.parquet")
    assert sigsim.from_frame(frame, kind="hashed", device="cpu").npartitions == 5
    assert sigsim.read(tmp_path / "a.parquet", kind="hashed", device="cpu").npartitions == 5
