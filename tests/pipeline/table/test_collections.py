"""`score`, `to_dask_array`, `column` and `join`."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import reference
import sigsim
from reference import on_host
from sigsim.runtime.devices import this_machine

ROWS = np.random.default_rng(0).integers(4, size=(12, 5), dtype=np.int16)
ROWS[:3] = ROWS[:3] > 1
METADATA = pd.DataFrame(
    {"n": range(12), "name": list("abcdefghijkl"), "tags": [[n] for n in range(12)]}
)
KEPT = [0, 1, 2, 7, 8, 9, 10, 11]


@pytest.fixture(params=[np.asarray, scipy.sparse.csr_matrix])
def library(request, device):
    ids = [f"0{n}" for n in range(12)]
    whole = sigsim.from_array(request.param(ROWS), ids, METADATA, device=device, partition_rows=3)
    return whole.where("n < 3 or n > 6")


def test_arrays_share_known_chunks_none_of_them_empty(library):
    arrays = [library.score(ROWS[:2]), library.to_dask_array(), library.column("n")]
    assert [array.chunks[0] for array in arrays] == [(3, 2, 3)] * 3
    np.testing.assert_array_equal(on_host(arrays[0]), reference.scores(ROWS[KEPT], ROWS[:2]))
    np.testing.assert_array_equal(on_host(arrays[1]), ROWS[KEPT], strict=True)
    assert on_host(arrays[2]).tolist() == KEPT
    for array in arrays:
        block = array.blocks[0].compute()
        assert type(block) is type(array._meta)
        assert isinstance(block, np.ndarray) == (library.device == "cpu")


def test_sparse_blocks(library):
    array = library.to_dask_array(sparse=True)
    assert type(array.blocks[0].compute()).__name__ == "csr_matrix"
    assert array.dtype == array.compute().dtype == np.float32
    np.testing.assert_array_equal(on_host(array).toarray(), ROWS[KEPT])


def test_a_conversion_that_would_lose_values_is_refused(device):
    library = sigsim.from_array([[2**53 + 1, 300]], device=device)
    for options in ({"sparse": True}, {"dtype": np.uint8}):
        with pytest.raises(sigsim.InputError, match="cannot hold"):
            library.to_dask_array(**options).compute()


def test_columns_with_nulls(device):
    metadata = {"x": [1.5, None], "n": [1, None], "name": ["a", None]}
    library = sigsim.from_array(np.eye(2), metadata=metadata, device=device)
    np.testing.assert_array_equal(on_host(library.column("x")), [1.5, np.nan])
    assert on_host(library.column("name")).tolist() == ["a", None]
    with pytest.raises(sigsim.InputError, match="is not null"):
        library.column("n").compute()
    assert on_host(library.where("n is not null").column("n")).tolist() == [1]


def test_scores_join_their_metadata(library):
    joined = library.join(library.score(ROWS[:2]))
    on_cudf = library.device == "gpu" and this_machine().cudf
    assert isinstance(joined, dd.DataFrame)
    assert type(joined.compute()).__module__.startswith("cudf" if on_cudf else "pandas")
    assert joined.dtypes.equals(joined.compute().dtypes)
    frame = on_host(joined)
    assert list(frame) == ["id", "n", "name", "tags", "score_0", "score_1"]
    assert frame.index.tolist() == list(range(8))
    assert frame["id"].tolist() == [f"0{n}" for n in KEPT]
    assert [list(tags) for tags in frame["tags"]] == [[n] for n in KEPT]
    np.testing.assert_array_equal(frame.iloc[:, -2:], reference.scores(ROWS[KEPT], ROWS[:2]))
    assert on_host(joined[joined["score_0"] == 1]["name"]).tolist() == ["a"]


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        lambda x: da.from_array(x, chunks=5),
        lambda x: da.from_array(x, chunks=5)[da.ones(8, dtype=bool, chunks=5)],
        lambda x: dd.from_pandas(pd.Series(x), 2),
    ],
)
def test_any_array_is_aligned(form, library):
    frame = on_host(library.join(form(np.array(KEPT)), names="label", columns=["n"]))
    assert list(frame) == ["id", "n", "label"]
    assert frame["label"].tolist() == frame["n"].tolist() == KEPT


def test_text_labels_and_an_empty_table(library):
    assert on_host(library.join(list("stuvwxyz")))["score_0"].tolist() == list("stuvwxyz")
    nothing = library.where("n > 99")
    assert on_host(nothing.join(nothing.score(ROWS[0]))).shape == (0, 5)
    assert on_host(nothing.to_dask_array(sparse=True)).shape == (0, 5)


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        (np.zeros(12), None, "12 rows of values for a table of 8"),
        (np.zeros((8, 2)), ["a"], "1 names for 2 columns"),
        (pd.Series([2**53 + 1] * 7 + [None], dtype="Int64"), None, "no nulls among integers"),
        (pd.DataFrame({"a": range(8), "b": 0.5}), None, "of one type"),
        (np.ma.masked_equal(range(8), 1), None, "masked"),
        (np.zeros(8), "name", "2 columns named 'name'"),
    ],
)
def test_a_bad_join_is_refused(values, names, message, library):
    with pytest.raises(sigsim.InputError, match=message):
        library.join(values, names=names)


def test_a_series_in_another_order_is_not_joined():
    library = sigsim.from_array(np.eye(3), ids=["a", "b", "c"], device="cpu")
    values = pd.Series([1, 2, 3], index=["a", "b", "c"])
    assert library.join(values).compute()["score_0"].tolist() == [1, 2, 3]
    with pytest.raises(sigsim.InputError, match="another order"):
        library.join(values[::-1])


def test_many_queries_are_chunked_too(library, monkeypatch):
    monkeypatch.setattr("sigsim.search.scores.MOST_CHUNK_SCORES", 15)
    scores = library.score(ROWS)
    assert scores.chunks[1] == (5, 5, 2)
    joined = on_host(library.join(scores, columns=[]))
    np.testing.assert_array_equal(joined.iloc[:, 1:], reference.scores(ROWS[KEPT], ROWS))


def test_a_joined_frame_goes_on_to_arrays_tables_and_files(library, tmp_path):
    joined = library.join(library.score(ROWS[0]))
    expected = reference.scores(ROWS[KEPT], ROWS[0])
    np.testing.assert_array_equal(
        on_host(joined[["score_0"]].to_dask_array(lengths=True)), expected
    )
    again = sigsim.from_frame(joined, signature="score_0", device=library.device)
    np.testing.assert_array_equal(on_host(again.to_dask_array()), expected)
    joined.to_parquet(tmp_path, schema=None)
    assert [list(tags) for tags in pd.read_parquet(tmp_path)["tags"]] == [[n] for n in KEPT]


def test_nulls_in_some_partitions_only(device, tmp_path):
    metadata = {"n": [1, 2**62 + 1, None], "flag": [True, False, None], "name": ["a", "b", None]}
    library = sigsim.from_array(np.eye(3), metadata=metadata, device=device, partition_rows=1)
    library.join([0, 1, 2]).to_parquet(tmp_path)
    assert pq.read_table(tmp_path, columns=list(metadata)).to_pydict() == metadata


@pytest.mark.parametrize("dtype", [str, object])
def test_text_joins_too(dtype, device):
    library = sigsim.from_array(np.eye(3), device=device, partition_rows=2)
    joined = on_host(library.join(np.array(["a", "007", "c"], dtype), names="label"))
    assert joined["label"].tolist() == ["a", "007", "c"]
