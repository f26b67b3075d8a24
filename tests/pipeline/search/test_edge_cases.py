"""Inputs on which similarity tools go wrong."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import reference
import sigsim
from reference import METRICS, assert_same, metric_options, on_host


def scores(rows, query, device, **options):
    return on_host(sigsim.from_array(rows, device=device).score(query, **options))[:, 0].tolist()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [1, 3, 0.5])
def test_empty_rows_score_zero(metric, value, device):
    rows = [[0, 0, 0], [value, 0, value]]
    assert scores(rows, [0, 0, 0], device, **metric_options(metric)) == [0, 0]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_narrow_integers_do_not_wrap(form, device):
    assert scores(form(np.uint8([[200, 100]])), np.uint8([100, 200]), device) == [0.5]


def test_repeated_sparse_entries_add_without_wrapping(device):
    rows = scipy.sparse.coo_matrix((np.uint8([200, 100]), ([0, 0], [1, 1])), (1, 2))
    assert scores(rows, [0, 600], device) == [0.5]
    assert rows.data.tolist() == [200, 100]


def test_weights_do_not_overflow(device):
    found = scores(np.uint16([[70, 1]]), np.uint16([35, 1]), device, weights=np.uint16([1024, 1]))
    assert found == [35841 / 71681]


def test_sums_beyond_float64s_whole_numbers_are_exact(device):
    row, query = [2**53, *[1] * 1000], [2**52, *[1] * 1000]
    shared, total = float(sum(query)), float(sum(row))
    assert scores([row], query, device) == [shared / (shared + total - shared)]


@pytest.mark.parametrize(("shared", "width", "threshold"), [(7, 10, 0.7), (55, 100, 0.55)])
@pytest.mark.parametrize("value", [1, 3])
def test_a_hit_exactly_on_the_threshold_is_kept(shared, width, threshold, value, device):
    rows = value * (np.arange(width) < np.array([[shared], [shared - 1]]))
    hits = sigsim.from_array(rows, device=device).search([value] * width, threshold=threshold)
    assert hits["target_id"].tolist() == [0]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1, 0.37])
def test_any_reported_score_finds_its_hit_again(metric, scale, device):
    rows = reference.families_of_bits(np.random.default_rng(0), 200, 90) * scale
    library, options = sigsim.from_array(rows, device=device).persist(), metric_options(metric)
    every = library.search(rows[0], k=200, **options)
    for score in every["score"].unique()[::7]:
        found = library.search(rows[0], threshold=score, **options)
        assert_same(found, every[every["score"] >= score])


def test_duplicates_tie_in_the_order_of_their_rows(device):
    rows = [[1, 1, 0], [1, 1, 0], [0, 1, 1]]
    hits = sigsim.from_array(rows, device=device).search(rows, k=2)
    assert hits["target_id"].tolist() == [0, 1, 0, 1, 2, 0]


@pytest.mark.parametrize("options", [{}, {"weights": np.arange(64)}, {"weights": np.full(64, 0.5)}])
def test_every_row_ties(options, device):
    library = sigsim.from_array(np.ones((1_000_000, 64), bool), device=device)
    hits = library.search(np.ones((2, 64), bool), k=10, **options)
    assert hits["target_id"].tolist() == 2 * list(range(10))


@pytest.mark.parametrize("k", [5, 10**12])
def test_k_above_the_row_count_gives_every_row(k, device):
    hits = sigsim.from_array(np.eye(3), device=device, partition_rows=2).search([1, 0, 0], k=k)
    assert hits["target_id"].tolist() == [0, 1, 2]
    assert hits["rank"].tolist() == [1, 2, 3]


def test_an_empty_result_has_the_usual_columns_and_types(device):
    metadata = {"mass": [1.5, 2.5], "n": [1, 2], "name": ["x", "y"]}
    library = sigsim.from_array(np.ones((2, 8)), ["a", "b"], metadata, device=device)
    usual = library.search(np.eye(1, 8), columns=list(metadata))
    for nothing in (
        library.search(np.eye(1, 8), threshold=0.9, columns=list(metadata)),
        library.search(np.empty((0, 8)), columns=list(metadata)),
        library.where("n > 5").search(np.eye(1, 8), columns=list(metadata)),
    ):
        assert_same(nothing, usual[:0])


def test_a_hit_beyond_cell_2_to_the_31(device):
    words = np.zeros((2**21 + 50, 16), np.uint64)
    words[:, 0], words[-1] = 1, 2**64 - 1
    library = sigsim.from_array(words, kind="packed", device=device, partition_rows=len(words))
    assert library.search(words[-1], k=1)["target_id"].tolist() == [len(words) - 1]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["packed", "dense"])
def test_a_hit_beyond_byte_2_to_the_32_of_one_block(kind):
    import cupy

    if cupy.cuda.Device().mem_info[0] < 20 * 2**30:
        pytest.skip("needs 20 GiB of free GPU memory")
    octets = cupy.zeros((2**25 + 50, 128), np.uint8)
    octets[:, 0], octets[-1] = 1, 255
    library = sigsim.from_array(octets, kind=kind, partition_rows=len(octets)).persist()
    for weights in (None, np.arange(library.width), np.full(library.width, 0.5)):
        hits = library.search(octets[-1], k=1, weights=weights)
        assert (hits["target_id"].tolist(), hits["score"].tolist()) == ([len(octets) - 1], [1])


def test_an_empty_partition_changes_nothing(device):
    rows = np.array([[1, 2], [0, 1], [3, 3]])
    split = sigsim.from_array(da.from_array(rows, chunks=((2, 0, 1), 2)), device=device)
    whole = sigsim.from_array(rows, device=device)
    assert_same(split.search(rows), whole.search(rows))
    assert_same(split.persist().search(rows), whole.search(rows))
    assert split.score(rows).chunks == ((2, 1), (3,))


def test_a_flat_signal_scores_zero(device):
    assert scores([[0.1, 0.1, 0.1]], [1, 2, 3], device, metric="pearson") == [0]
    assert scores([[1, 2, 3]], [0.1, 0.1, 0.1], device, metric="pearson") == [0]


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e5), ("f8", 1e13), ("i8", 10**15)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_pearson_on_a_large_offset(dtype, offset, form, device):
    rows = (np.random.default_rng(0).normal(0, 9, (20, 500)) + offset).astype(dtype)
    rows[3, 0] = 0
    found = scores(form(rows), rows[0], device, metric="pearson")
    np.testing.assert_allclose(found, reference.scores(rows, rows[0], "pearson")[:, 0], atol=1e-11)


@pytest.mark.parametrize("metric", ["ruzicka", "jaccard", "cosine", "pearson"])
@pytest.mark.parametrize("scale", [2.0**700, 2.0**-700, np.float32(2.0**-140)])
def test_extreme_magnitudes(metric, scale, device):
    rows = np.array([[1, 2, 0, 4], [2, 0, 1, 1]], type(scale))
    expected = scores(rows, rows[0], device, metric=metric)
    assert scores(rows * scale, rows[0] * scale, device, metric=metric) == pytest.approx(expected)


def test_sums_that_would_overflow_are_refused(device):
    with pytest.raises(sigsim.InputError, match="too large to sum"):
        scores([[1e308, 1e308]], [1, 1], device)
    with pytest.raises(sigsim.InputError, match="too large to sum"):
        scores([[2**60, 2**60 + 1]], [1, 2], device, metric="pearson")


def test_negative_correlations_rank_last(device):
    library = sigsim.from_array([[3, 2, 1], [1, 2, 4], [1, 1, 1], [2, 3, 1]], device=device)
    assert library.search([1, 2, 3], k=3, metric="pearson")["target_id"].tolist() == [1, 2, 3]


def test_ids_that_look_like_numbers_stay_text(device):
    ids = ["007", "07", "7", "1e3", "NA"]
    library = sigsim.from_array(np.eye(5), ids, {"n": range(5)}, device=device, partition_rows=2)
    hits = library.search(library, k=1, columns="n")
    assert hits["query_id"].tolist() == hits["target_id"].tolist() == ids
    assert hits["n"].tolist() == list(range(5))


def test_large_integers_survive_beside_nulls(device):
    metadata = {"key": [2**62 + 1, None]}
    library = sigsim.from_array(np.eye(2), [2**64 - 1, 1], metadata, device=device)
    hits = library.search([1, 0], columns="key")
    assert hits["target_id"].tolist() == [2**64 - 1, 1]
    assert hits["key"].tolist() == [2**62 + 1, pd.NA]


@pytest.mark.parametrize("value", [1, 2])
@pytest.mark.parametrize("metric", ["ruzicka", "pearson"])
def test_named_features_are_aligned_and_extra_ones_count(value, metric, device):
    frame = pd.DataFrame({"a": [value, 0], "b": [1, 1], "c": [0, 1]})
    library = sigsim.from_frame(frame, signature=["a", "b", "c"], device=device)
    query = pd.DataFrame({"c": [1], "a": [value], "d": [1]})
    rows, aligned = [[value, 1, 0, 0], [0, 1, 1, 0]], [value, 0, 1, 1]
    for form in (query, query.iloc[0], sigsim.from_frame(query, signature=list(query))):
        found = on_host(library.score(form, metric=metric))
        np.testing.assert_allclose(found, reference.scores(rows, aligned, metric), atol=1e-15)

    weights = pd.Series({"d": 4, "c": 3, "b": 2, "a": 1})
    found = on_host(library.score(query, weights=weights))
    np.testing.assert_array_equal(found, reference.scores(rows, aligned, weights=[1, 2, 3, 4]))
    with pytest.raises(sigsim.InputError, match="only the queries have 'd'"):
        library.search(query, weights=[1, 2, 3])
    with pytest.raises(sigsim.InputError, match=r"'x'.*'a'"):
        library.search(query.set_axis(["x", "y", "z"], axis=1))


def test_another_fingerprint_of_the_same_width_is_refused(tmp_path, device):
    for radius in (2, 3):
        (tmp_path / f"{radius}.fps").write_text(f"#FPS1\n#type=Morgan radius={radius}\nff\ta\n")
    library = sigsim.read(tmp_path / "2.fps", device=device)
    with pytest.raises(sigsim.InputError, match=r"radius=3.*radius=2"):
        library.search(sigsim.read(tmp_path / "3.fps"))
    with pytest.raises(sigsim.InputError, match=r"radius=3.*radius=2"):
        sigsim.read(tmp_path)


@pytest.mark.parametrize("selection", [{"threshold": 0}, {"k": 40}])
@pytest.mark.parametrize("partition_rows", [None, 5])
def test_a_result_too_large_is_refused_with_the_remedy(selection, partition_rows, device):
    library = sigsim.from_array(np.eye(50), device=device, partition_rows=partition_rows)
    with dask.config.set({"sigsim.max-hits": 100}):
        assert len(library.search(np.eye(2, 50), **selection)) in (80, 100)
        with pytest.raises(sigsim.ResultTooLargeError, match="raise the threshold"):
            library.search(np.eye(3, 50), **selection)
