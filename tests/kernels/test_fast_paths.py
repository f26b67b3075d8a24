"""Every tuned kernel against the general path, bit for bit."""

from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
import sigsim
from reference import (
    as_dicts,
    assert_same,
    families_of_bits,
    families_of_counts,
    metric_options,
    on_host,
)
from sigsim_kernels import routes
from sigsim_kernels.routes import Kernel

MIN_BASED = ["ruzicka", "dice", "tversky"]
SELECTIONS = [{"k": 1}, {"k": 10}, {"k": 150}, {"threshold": 0.5}, {"k": 7, "threshold": 0.9}]


@contextmanager
def kernels(forced=None):
    """The set of the kernels that are chosen meanwhile."""
    choose, chosen = routes._kernel, set()

    def spy(*arguments):
        chosen.add(kernel := forced or choose(*arguments))
        return kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routes, "_kernel", spy)
        yield chosen


def assert_equals_general(library, queries, kernel, selections=SELECTIONS, **options):
    with kernels(Kernel.GENERAL):
        scores = on_host(library.score(queries, **options))
    for selection in selections:
        with kernels() as chosen:
            found = library.search(queries, **selection, **options)
        assert kernel in chosen
        assert_same(found, reference.hits(scores, **selection))
    assert on_host(library.score(queries, **options)).tobytes() == scores.tobytes()
    return scores


def near_copies(rng, rows, width, dtype, highest):
    """Dense rows with near hits and duplicates."""
    patterns = rng.random((8, width))[rng.integers(8, size=rows)]
    noise = rng.random((rows, width)) * rng.choice([0, 1e-7, 0.02, 1], (rows, 1))
    return ((patterns + noise) / 2 * highest).astype(dtype)


seeds = st.integers(0, 2**32).map(np.random.default_rng)
query_counts = st.sampled_from([1, 20, 140])
few_examples = settings(max_examples=12)


@pytest.mark.parametrize("metric", MIN_BASED)
@pytest.mark.parametrize("hashed", [False, True])
@few_examples
@given(rng=seeds, count=query_counts, large=st.sampled_from([2, 300, 66_000]))
def test_filtered_counts(rng, count, large, hashed, metric, device):
    rows = families_of_counts(rng, 3000, 400).astype(np.uint32)
    rows[:, -20:] = 0
    rows[[0, 1, 1500], 7] = large, large - 1, large + 5
    queries = rows[:count].copy()
    queries[1::2, -20:] = rng.integers(3, size=(count // 2, 20))  # features that no row has
    given_rows, given_queries = rows, queries
    if hashed:
        ids = rng.integers(2**64, size=400, dtype=np.uint64)
        given_rows, given_queries = as_dicts(rows, ids), as_dicts(queries, ids)
    library = sigsim.from_array(given_rows, device=device, partition_rows=1400).persist()
    options = metric_options(metric)
    scores = assert_equals_general(library, given_queries, Kernel.FILTER, **options)
    np.testing.assert_array_equal(scores[:, :2], reference.scores(rows, queries[:2], **options))


@pytest.mark.parametrize("entries", [8, 30, 60, 120, 240])
def test_every_width_of_filter_through_several_rounds(entries, device):
    rng = np.random.default_rng(entries)
    rows = families_of_counts(rng, 30_000, 1200, entries, highest=3)
    queries = np.vstack(
        [rows[:140], families_of_counts(rng, 9, 1200), np.zeros((1, 1200), np.uint8)]
    )
    library = sigsim.from_array(rows, device=device, partition_rows=11_000).persist()
    assert_equals_general(library, queries, Kernel.FILTER)
    assert_equals_general(library.where("id < 29000"), queries[:3], Kernel.FILTER, [{"k": 10}])


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (1e-4, 0), (1, 0), (0, 1), (3, 5), (1e6, 1e6)])
def test_the_filters_hold_for_any_tversky_weights(alpha, beta, device):
    rng = np.random.default_rng(0)
    counts = families_of_counts(rng, 4000, 400).astype(np.uint16)
    counts[:3, 0] = 5000, 4000, 600  # beyond the totals that the filter lists
    floats = near_copies(rng, 2000, 40, np.float32, 1)
    for rows, kernel in ((counts, Kernel.FILTER), (floats, Kernel.TILES)):
        library = sigsim.from_array(rows, device=device).persist()
        assert_equals_general(library, rows[:30], kernel, metric="tversky", alpha=alpha, beta=beta)


@pytest.mark.gpu
@pytest.mark.parametrize("distinct", [1, 40])
def test_counts_whose_survivors_overflow_their_queue(distinct, monkeypatch):
    monkeypatch.setattr("sigsim_kernels.cuda.filter_scorer.LONGEST_QUEUE", 1)
    rng = np.random.default_rng(0)
    patterns = families_of_counts(rng, 200, 1200, 60, highest=3)
    rows = patterns[rng.integers(distinct, size=60_000)]
    library = sigsim.from_array(rows, device="gpu", partition_rows=25_000).persist()
    for queries in (patterns, patterns[:2]):
        selections = [{"k": 10}, {"k": 2000}, {"threshold": 0.6}]
        assert_equals_general(library, queries, Kernel.FILTER, selections)


@pytest.mark.parametrize("metric", [*MIN_BASED, "containment"])
@few_examples
@given(
    rng=seeds,
    count=query_counts,
    width=st.sampled_from([166, 1024]),
    scale=st.sampled_from([1e-30, 1, 1e12]),
    weighted=st.sampled_from(["weights", "query_weights", "both"]),
)
def test_rounded_weights_on_bits(rng, count, width, scale, weighted, metric, device):
    rows = families_of_bits(rng, 3000, width)
    weights = rng.random((2, width)) ** 4 * (rng.random(width) < 0.9) * scale
    options = {"weights": weights[0], "query_weights": weights[1]}
    options = options if weighted == "both" else {weighted: options[weighted]}
    library = sigsim.from_array(rows, device=device, partition_rows=1400).persist()
    queries = rows[:count] * rng.choice([1, 0.3, 2.5], (count, 1))
    options |= metric_options(metric)
    assert_equals_general(library, queries, Kernel.ROUNDED, SELECTIONS[1::2], **options)


@pytest.mark.gpu
def test_counts_and_floats_without_recent_tensor_cores(monkeypatch):
    monkeypatch.setattr("sigsim_kernels.cuda.launch.has_bit_tensor_cores", lambda: False)
    rows = families_of_counts(np.random.default_rng(0), 5000, 400)
    assert_equals_general(sigsim.from_array(rows, device="gpu").persist(), rows[:40], Kernel.FILTER)
    rows = near_copies(np.random.default_rng(0), 5000, 50, np.float32, 1)
    assert_equals_general(sigsim.from_array(rows, device="gpu").persist(), rows[:99], Kernel.TILES)


@pytest.mark.parametrize(
    ("dtype", "highest", "kernel"),
    [
        (np.uint8, 255, Kernel.BYTES),
        (np.uint16, 60_000, Kernel.TILES),
        (np.uint32, 2**31, Kernel.TILES),
        (np.float32, 1, Kernel.TILES),
        (np.float32, 1e-39, Kernel.TILES),
        (np.float64, 1e-300, Kernel.TILES),
        (np.float64, 1e30, Kernel.TILES),
    ],
)
@few_examples
@given(
    rng=seeds,
    count=query_counts,
    width=st.sampled_from([5, 16, 70, 192, 333]),
    metric=st.sampled_from(MIN_BASED),
)
def test_dense_tiles(dtype, highest, kernel, rng, count, width, metric, device):
    rows = near_copies(rng, 2300, width, dtype, highest)
    library = sigsim.from_array(rows, device=device, partition_rows=1500).persist()
    assert_equals_general(library, rows[:count], kernel, **metric_options(metric))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("metric", ["ruzicka", "jaccard"])
@pytest.mark.parametrize("scale", [1, 0.37])
def test_weighted_dense_tiles_through_several_rounds(dtype, metric, scale, device):
    rng = np.random.default_rng(0)
    rows = near_copies(rng, 20_000, 36, dtype, 99) * (rng.random((20_000, 36)) < 0.7)
    weights, query_weights = rng.integers(9, size=(2, 36)) * scale
    library = sigsim.from_array(rows, device=device).persist()
    options = {"metric": metric, "weights": weights, "query_weights": query_weights}
    assert_equals_general(library, rows[:110], Kernel.TILES, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 64, 2048])
def test_dense_rows_of_every_magnitude_that_differ_by_less_than_a_rounding(dtype, width, device):
    rng = np.random.default_rng(0)
    patterns = rng.random((60, width)) ** 8 * 2.0 ** np.arange(-40, 20)[:, None]
    rows = (np.tile(patterns, (40, 1)) * rng.uniform(1, 1.001, (2400, width))).astype(dtype)
    library = sigsim.from_array(rows, device=device).persist()
    for queries in (rows[:120], rows[:2400:60]):  # against the second, most rows overflow float16
        assert_equals_general(library, queries, Kernel.TILES, [{"k": 10}, {"threshold": 0.9996}])


def test_bytes_against_queries_that_are_not_bytes(device):
    rows = near_copies(np.random.default_rng(0), 1000, 48, np.uint8, 255)
    library = sigsim.from_array(rows, device=device).persist()
    for queries in (rows[:5] * 2.0, rows[:5] / 3):
        assert_equals_general(library, queries, Kernel.TILES)
    for queries in (rows[:5] > 99, scipy.sparse.csr_matrix(rows[:5])):
        assert_equals_general(library, queries, Kernel.BYTES)


@pytest.mark.gpu
def test_rows_that_do_not_start_on_a_vector_boundary():
    import cupy

    rows = near_copies(np.random.default_rng(0), 500, 32, np.uint8, 255)
    shifted = cupy.asarray(np.append(np.uint8(0), rows))[1:].reshape(rows.shape)
    assert_equals_general(sigsim.from_array(shifted), rows[:20], Kernel.BYTES)


@pytest.mark.parametrize("metric", reference.METRICS[:-1])
@few_examples
@given(
    rng=seeds,
    count=st.sampled_from([1, 20, 600]),
    highest=st.sampled_from([900, 70_000, 2**23]),
    scale=st.sampled_from([1, 0.37]),
    weighted=st.booleans(),
)
def test_sparse_rows(rng, count, highest, scale, weighted, metric, device):
    rows = families_of_counts(rng, 700, 3000, 90, highest) * (1 if metric == "cosine" else scale)
    rows[5] = 0
    options = {
        "weights": rng.integers(4, size=3000) if weighted else None,
        **metric_options(metric),
    }
    library = sigsim.from_array(scipy.sparse.csr_matrix(rows), device=device, partition_rows=400)
    assert_equals_general(
        library.persist(), rows[:count], Kernel.POSTINGS, SELECTIONS[1::2], **options
    )


def test_long_sketches(device):
    rng = np.random.default_rng(0)
    counts = families_of_counts(rng, 60, 40_000, 5000, 50)
    rows = as_dicts(counts, rng.integers(2**64, size=40_000, dtype=np.uint64))
    library = sigsim.from_array(rows, device=device).persist()
    assert library._table.summary().encodings == {"CSR uint8"}
    scores = assert_equals_general(library, [*rows[:9], {}], Kernel.POSTINGS)
    np.testing.assert_array_equal(scores[:, :9], reference.scores(counts, counts[:9]))
    assert_equals_general(library, {}, Kernel.POSTINGS)


@pytest.mark.parametrize(
    ("row", "kernel"),
    [
        (np.uint8([3, 1, 2, *[0] * 97]), Kernel.FILTER),
        (np.uint8([200] * 20), Kernel.BYTES),
        (np.float32([0.1, 0.3] * 10), Kernel.TILES),
        (np.float32([1000.1, 1000.3] * 10), Kernel.GENERAL),
        (np.float32([0.1, 0.7, *[0] * 30]), Kernel.POSTINGS),
    ],
)
def test_mass_ties(row, kernel, device):
    library = sigsim.from_array(np.tile(row, (400_000, 1)), device=device).persist()
    queries = np.stack([row, row * 0, np.roll(row, 1), np.where(np.arange(len(row)), row, 1)])
    with kernels() as chosen:
        hits = library.search(queries, k=10)
    assert chosen == {kernel}
    assert hits["target_id"].tolist() == 4 * list(range(10))
    np.testing.assert_allclose(hits["score"][::10], reference.scores(row, queries)[0], atol=1e-15)
