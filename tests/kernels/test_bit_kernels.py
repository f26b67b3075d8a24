"""The packed kernels, at sizes that reach their samples, partial tiles and overflows."""

import numpy as np
import pytest

import reference
import sigsim
from reference import assert_same, families_of_bits, metric_options, on_host


@pytest.fixture(
    params=["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu", "gpu-popc"))]
)
def device(request, monkeypatch):
    if request.param == "gpu-popc":  # the kernel for cards before sm_80 runs on later ones too
        monkeypatch.setattr("sigsim_kernels.cuda.launch.has_bit_tensor_cores", lambda: False)
    return request.param[:3]


@pytest.mark.parametrize("width", [1, 64, 166, 881, 1024, 1500, 2048, 4096, 8192, 9001])
def test_every_width(width, device):
    rng = np.random.default_rng(width)
    rows = families_of_bits(rng, 5003, width)
    library = sigsim.from_array(rows, device=device, partition_rows=2100).persist()
    for count in (1, 70):
        expected = reference.bit_scores(rows, rows[:count])
        assert_same(library.search(rows[:count]), reference.hits(expected))
    assert_same(library.search(rows[:70], threshold=0.8), reference.hits(expected, threshold=0.8))
    np.testing.assert_array_equal(on_host(library.score(rows[:70])), expected)

    weights = np.arange(width, 0, -1)
    expected = reference.scores(rows[:1500], rows[:5], weights=weights)
    found = library.where("id < 1500").search(rows[:5], weights=weights)
    assert_same(found, reference.hits(expected))


@pytest.mark.gpu
@pytest.mark.parametrize("warpgroups", [True, False])
@pytest.mark.parametrize("width", [64, 166, 881, 1024, 1100, 2048, 3000, 4096, 4100])
def test_many_queries_at_every_width(width, warpgroups, monkeypatch):
    if not warpgroups:
        monkeypatch.setattr("sigsim_kernels.cuda.launch.has_warpgroups", lambda: False)
    rows = families_of_bits(np.random.default_rng(width), 9003, width)
    rows[5] = 0
    library = sigsim.from_array(rows, device="gpu", partition_rows=3300).persist()
    expected = reference.bit_scores(rows, rows[:601])
    for selection in ({"k": 10}, {"k": 700}, {"threshold": 0.8}):
        assert_same(library.search(rows[:601], **selection), reference.hits(expected, **selection))
    everything = library.search(rows[:129], threshold=0)
    assert_same(everything, reference.hits(expected[:, :129], threshold=0))


@pytest.mark.gpu
@pytest.mark.parametrize("count", [2, 200])
@pytest.mark.parametrize("selection", [{"k": 900}, {"threshold": 0}, {"threshold": 0.1}])
def test_a_queue_of_survivors_that_overflows_is_filled_again_in_parts(
    count, selection, monkeypatch
):
    monkeypatch.setattr("sigsim_kernels.cuda.filter_scorer.LONGEST_QUEUE", 1)
    rows = families_of_bits(np.random.default_rng(5), 20_000, 128)
    library = sigsim.from_array(rows, device="gpu", partition_rows=7000).persist()
    expected = reference.hits(reference.bit_scores(rows, rows[:count]), **selection)
    assert_same(library.search(rows[:count], **selection), expected)


@pytest.mark.parametrize("metric", ["ruzicka", "dice", "tversky", "containment"])
@pytest.mark.parametrize(("width", "scale"), [(1024, 1), (1000, 0.37), (2048, 1)])
def test_rows_that_resemble_the_query_in_its_lighter_half_alone(metric, width, scale, device):
    rng = np.random.default_rng(6)
    rows = families_of_bits(rng, 9000, width)
    queries = rng.random((3, width)) < 0.1
    rows[::100], rows[1::100] = queries[0], queries[1]
    rows[::100, : width // 2] = rows[1::100, width // 2 :] = 0
    library = sigsim.from_array(rows, device=device).persist()
    falling = np.arange(2 * width, width, -1) * scale
    for weights, count in ((falling, 1), (falling[::-1], 3)):
        options = {"weights": weights, **metric_options(metric)}
        expected = on_host(library.score(queries[:count], **options))
        for selection in ({"k": 100}, {"threshold": expected[0, 0]}):
            found = library.search(queries[:count], **selection, **options)
            assert_same(found, reference.hits(expected, **selection))


@pytest.mark.parametrize("metric", ["ruzicka", "dice", "tversky", "containment", "cosine"])
def test_sampled_cut_offs_lose_nothing(metric, device):
    rng = np.random.default_rng(1)
    rows = families_of_bits(rng, 60_000, 256)
    queries = np.vstack([rows[:100], rng.random((49, 256)) < 0.1, np.zeros((1, 256), bool)])
    library = sigsim.from_array(rows, device=device, partition_rows=17_000).persist()
    options = metric_options(metric)
    expected = reference.bit_scores(rows, queries, **options)
    for selection in ({"k": 1}, {"k": 10}, {"k": 300}, {"k": 40, "threshold": 0.5}):
        found = library.search(queries, **selection, **options)
        assert_same(found, reference.hits(expected, **selection))
    assert_same(library.search(queries[-2:], **options), reference.hits(expected[:, -2:]))


@pytest.mark.parametrize("metric", ["ruzicka", "cosine"])
@pytest.mark.parametrize("largest", [1, 3, 1024, 2**15, 2**31])
@pytest.mark.parametrize("highest_count", [1, 2])
def test_weights_and_counts_split_into_planes(metric, largest, highest_count, device):
    rng = np.random.default_rng(largest)
    rows = families_of_bits(rng, 3000, 300)
    queries = rows[:45] * rng.integers(1, highest_count + 1, (45, 300))
    largest = min(largest, 2**15) if metric == "cosine" else largest
    weights, query_weights = rng.integers(largest + 1, size=(2, 300))
    options = {"metric": metric, "weights": weights, "query_weights": query_weights}
    library = sigsim.from_array(rows, device=device).persist()
    expected = reference.scores(rows, queries, **options)
    np.testing.assert_array_equal(on_host(library.score(queries, **options)), expected)
    assert_same(library.search(queries, **options), reference.hits(expected))


@pytest.mark.parametrize("scale", [1, 0.25])
def test_weighted_search_through_several_rounds(scale, device):
    rows = families_of_bits(np.random.default_rng(2), 40_000, 128)
    weights = np.arange(128, 0, -1) * scale
    expected = reference.scores(rows, rows[:3], weights=weights)
    library = sigsim.from_array(rows, device=device, partition_rows=9000).persist()
    assert_same(library.search(rows[:3], weights=weights), reference.hits(expected))


@pytest.mark.parametrize("selection", [{"k": 3}, {"k": 200}, {"threshold": 0.3}])
def test_lists_that_overflow_are_searched_again(selection, device, monkeypatch):
    if device == "gpu":
        for name, value in {
            "SHORTEST_LIST": 1,
            "THRESHOLD_CANDIDATES": 64,
            "LIST_MARGIN": 1,
            "BATCH_CANDIDATES": 20_000,
            "RETRY_GROWTH": 2,
        }.items():
            monkeypatch.setattr(f"sigsim_kernels.cuda.search.{name}", value)
    rows = families_of_bits(np.random.default_rng(3), 30_000, 128)
    queries = rows[-400:] if selection == {"k": 3} else rows[-20:]
    expected = reference.hits(reference.bit_scores(rows, queries), **selection)
    assert_same(sigsim.from_array(rows, device=device).search(queries, **selection), expected)


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (1e-15, 1e-15), (1, 0), (0, 1), (3, 5)])
def test_the_filter_holds_for_any_tversky_weights(alpha, beta, device):
    rows = families_of_bits(np.random.default_rng(4), 12_000, 128)
    options = {"metric": "tversky", "alpha": alpha, "beta": beta}
    expected = reference.hits(reference.bit_scores(rows, rows[:30], **options))
    assert_same(sigsim.from_array(rows, device=device).search(rows[:30], **options), expected)
