"""`neighbors`, and searches with more queries than one batch."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import reference
import sigsim
from reference import METRICS, assert_same, metric_options, on_host, without_self

ROWS = reference.families_of_counts(np.random.default_rng(0), 120, 200)
SCORES = reference.scores(ROWS, ROWS)


@pytest.fixture(params=["one batch", "batches"])
def batches(request, monkeypatch):
    if request.param == "batches":
        monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 26)


def computed(lazy):
    assert isinstance(lazy, dd.DataFrame)
    assert lazy.dtypes.equals(lazy.compute().dtypes)
    return on_host(lazy).reset_index(drop=True)


def counting_reads(rows, reads):
    def block(values):
        reads.append(len(values))
        return values

    return da.from_array(rows, chunks=(40, -1)).map_blocks(block, meta=rows[:0])


@pytest.mark.parametrize(
    "selection",
    [{}, {"k": 1}, {"k": 119}, {"k": 500}, {"threshold": 0.7}, {"k": 3, "threshold": 1}],
)
@pytest.mark.parametrize("partition_rows", [None, 17])
def test_neighbors(selection, partition_rows, batches, device):
    library = sigsim.from_array(ROWS, device=device, partition_rows=partition_rows)
    expected = without_self(SCORES, **selection)
    assert_same(library.neighbors(**selection), expected)
    assert_same(library.persist().neighbors(**selection), expected)
    assert_same(computed(library.neighbors(**selection, compute=False)), expected)


@pytest.mark.parametrize("metric", METRICS[:-1])
def test_any_metric_and_weights(metric, device):
    weights, query_weights = np.random.default_rng(0).integers(5, size=(2, 200))
    options = {**metric_options(metric), "weights": weights, "query_weights": query_weights}
    found = sigsim.from_array(ROWS, device=device, partition_rows=50).neighbors(k=4, **options)
    assert_same(found, without_self(reference.scores(ROWS, ROWS, **options), k=4))


def test_a_row_is_left_out_by_position_and_its_duplicates_stay(device):
    rows = [[1, 1, 0], [1, 1, 0], [0, 1, 1]]
    hits = sigsim.from_array(rows, ["a"] * 3, device=device).neighbors(k=1, rows=True)
    assert hits[["query_row", "target_row"]].values.tolist() == [[0, 1], [1, 0], [2, 0]]
    same = sigsim.from_array(np.full((5, 2), 2), device=device).neighbors(k=2)
    assert same["target_id"].tolist() == [1, 2, 0, 2, 0, 1, 0, 1, 0, 1]


def test_tables_of_one_row_and_of_none(batches, device):
    library = sigsim.from_array(ROWS, device=device, partition_rows=50)
    usual = library.neighbors(rows=True)
    for small in (library.where("id = 60"), library.where("id < 0")):
        assert_same(small.neighbors(rows=True), usual[:0])
        assert_same(computed(small.neighbors(rows=True, compute=False)), usual[:0])
    assert_same(library.where("id < 0").search(library, rows=True), usual[:0])


def test_rows_and_columns_after_a_filter(batches, device):
    metadata = {"n": range(120), "name": [f"m{n}" for n in range(120)], "rank": [7] * 120}
    whole = sigsim.from_array(ROWS, metadata=metadata, device=device, partition_rows=20)
    library, kept = whole.where("n < 10 or n >= 45"), np.r_[:10, 45:120]
    options = {"k": 3, "rows": True, "columns": ["name", "rank"], "query_columns": ["n", "id"]}
    hits = library.neighbors(**options)
    assert list(hits)[4:] == [
        *("query_row", "target_row", "name", "target_rank", "query_n", "query_query_id")
    ]
    expected = without_self(SCORES[np.ix_(kept, kept)], k=3)
    for side in ("query", "target"):
        assert hits[f"{side}_row"].tolist() == expected[f"{side}_id"].tolist()
        assert hits[f"{side}_id"].tolist() == kept[expected[f"{side}_id"]].tolist()
    assert hits["name"].tolist() == [f"m{n}" for n in hits["target_id"]]
    assert hits["query_n"].tolist() == hits["query_id"].tolist()
    assert_same(computed(library.neighbors(**options, compute=False)), hits)

    hits = library.search(whole, **options)
    scores = on_host(library.score(whole))
    assert hits["score"].tolist() == scores[hits["target_row"], hits["query_row"]].tolist()


def test_queries_without_such_a_column_are_refused():
    with pytest.raises(sigsim.InputError, match="the queries has no column 'n'"):
        sigsim.from_array(ROWS, device="cpu").search(ROWS, query_columns="n")


def test_queries_in_any_form_and_number(batches, device):
    library, expected = sigsim.from_array(ROWS, device=device), reference.hits(SCORES, k=4)
    lazy = da.from_array(ROWS, chunks=((50, 0, 70), 200))
    for queries in (ROWS, lazy, sigsim.from_array(ROWS, device=device, partition_rows=9)):
        assert_same(library.search(queries, k=4), expected)
        assert_same(computed(library.search(queries, k=4, compute=False)), expected)
        np.testing.assert_array_equal(on_host(library.score(queries)), SCORES)


def test_a_lazy_result_reads_nothing_yet():
    reads = []
    library = sigsim.from_array(counting_reads(ROWS, reads), device="cpu")
    lazy = library.neighbors(k=2, compute=False)
    assert not reads
    assert len(lazy) == 240


@pytest.mark.parametrize("room", [True, False])
def test_many_batches_read_the_library_once_if_it_fits(room, monkeypatch, device):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 10)
    if not room:
        monkeypatch.setattr("sigsim.table.table.UNASKED_SHARE", 1e15)
    reads = []
    library = sigsim.from_array(counting_reads(ROWS, reads), device=device)
    assert_same(library.neighbors(k=2), without_self(SCORES, k=2))
    assert len(reads) == 1 + 3 if room else len(reads) > 12  # one read is for its size


@pytest.mark.parametrize("selection", [{"k": 50}, {"threshold": 0}, {"k": 100, "threshold": 0}])
def test_a_result_too_large_for_memory_is_refused_but_can_be_lazy(selection, device):
    library = sigsim.from_array(ROWS, device=device, partition_rows=50)
    with dask.config.set({"sigsim.max-hits": 4000}):
        with pytest.raises(sigsim.ResultTooLargeError, match="compute=False"):
            library.neighbors(**selection)
        assert_same(
            computed(library.neighbors(**selection, compute=False)),
            without_self(SCORES, **selection),
        )


def test_lazy_batches_are_shorter_within_a_run_of_duplicates(device):
    rows = np.eye(3000, dtype=np.uint8)
    rows[1000:1150] = rows[1000]
    with dask.config.set({"sigsim.max-hits": 20_000}):
        lazy = sigsim.from_array(rows, device=device).neighbors(threshold=0.9, compute=False)
    assert lazy.npartitions < 20
    assert computed(lazy)["query_id"].tolist() == np.repeat(range(1000, 1150), 149).tolist()


def test_a_lazy_result_that_is_refused_has_its_own_remedy():
    library = sigsim.from_array(ROWS, device="cpu")
    refusal = pytest.raises(sigsim.ResultTooLargeError, match="raise the Dask setting")
    with dask.config.set({"sigsim.max-hits": 50}), refusal:
        library.neighbors(threshold=0, compute=False).compute()


def test_a_source_that_changes_between_reads_is_refused():
    lengths = iter([3, 3, 3, 2, 2, 2])

    def part(_):
        rows = next(lengths)
        return pd.DataFrame({"id": range(rows), "a": [1] * rows})

    frame = dd.from_map(part, [0], meta={"id": int, "a": int})
    with pytest.raises(sigsim.InputError, match="changes between reads"):
        sigsim.from_frame(frame, signature="a", device="cpu").neighbors()
