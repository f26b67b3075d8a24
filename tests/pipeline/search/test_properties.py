"""Seeded random tables against the plain formulas."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import reference
import sigsim
from reference import METRICS, assert_same, metric_options, on_host

WHOLE = {
    "bits": lambda rng, shape: np.ones(shape, bool),
    "counts": lambda rng, shape: rng.integers(1, 4, shape, np.uint8),
    "large counts": lambda rng, shape: rng.integers(1, 100_000, shape),
    "mostly bits": lambda rng, shape: 1 + (rng.random(shape) < 0.002),
}
FRACTIONAL = {
    "float32": lambda rng, shape: rng.random(shape, np.float32),
    "float64": lambda rng, shape: rng.lognormal(size=shape),
}
WEIGHTS = {
    "none": lambda rng, width: None,
    "whole": lambda rng, width: rng.integers(0, 1025, width),
    "fractional": lambda rng, width: rng.random(width),
}


@st.composite
def cases(draw, values, weights):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    width, density = (
        draw(st.sampled_from([1, 3, 33, 130, 260])),
        draw(st.sampled_from([0.1, 0.5, 1])),
    )

    def matrix(rows):
        make = values[draw(st.sampled_from(list(values)))]
        return make(rng, (rows, width)) * (rng.random((rows, width)) < density)

    rows, queries = matrix(draw(st.integers(1, 90))), matrix(draw(st.sampled_from([1, 3, 20])))
    options = {
        name: WEIGHTS[draw(st.sampled_from(weights))](rng, width)
        for name in ("weights", "query_weights")
    }
    forms = [draw(st.sampled_from([np.asarray, scipy.sparse.csr_matrix])) for _ in range(2)]
    selection = {
        "k": draw(st.sampled_from([None, 1, 7, 1000])),
        "threshold": draw(st.sampled_from([None, 0, 0.25, 0.5, 1])),
    }
    return rows, queries, options, forms, selection, draw(st.sampled_from([None, 16, 40]))


def run(case, metric, device):
    rows, queries, options, (row_form, query_form), selection, partition_rows = case
    library = sigsim.from_array(row_form(rows), device=device, partition_rows=partition_rows)
    library = library.persist() if len(rows) % 2 else library
    options = {**options, **metric_options(metric)}
    scores = on_host(library.score(query_form(queries), **options))
    assert_same(
        library.search(query_form(queries), **selection, **options),
        reference.hits(scores, **selection),
    )
    return scores, reference.scores(rows, queries, **options)


@pytest.mark.parametrize("metric", METRICS[:-1])
@given(case=cases(WHOLE, ["none", "whole"]))
def test_whole_numbers_are_exact(case, metric, device):
    np.testing.assert_array_equal(*run(case, metric, device))


@pytest.mark.parametrize("metric", METRICS)
@given(case=cases(WHOLE | FRACTIONAL, list(WEIGHTS)))
def test_any_numbers_are_within_tolerance(case, metric, device):
    np.testing.assert_allclose(*run(case, metric, device), rtol=0, atol=1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize("metric", METRICS)
@given(case=cases(WHOLE | FRACTIONAL, list(WEIGHTS)))
def test_the_devices_agree_bit_for_bit(case, metric):
    assert run(case, metric, "cpu")[0].tobytes() == run(case, metric, "gpu")[0].tobytes()


@pytest.mark.parametrize("metric", ["ruzicka", "pearson"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_a_larger_table_of_mixed_encodings(metric, form, device):
    rng = np.random.default_rng(0)
    rows = reference.families_of_bits(rng, 30_000, 48) * 1.0
    rows[10_000:] *= rng.integers(1, 4, (20_000, 48))
    rows[20_000:] /= 4
    queries = rows[::3000]
    library = sigsim.from_array(form(rows), device=device, partition_rows=5000).persist()
    scores = on_host(library.score(queries, metric=metric))
    np.testing.assert_allclose(scores, reference.scores(rows, queries, metric), atol=1e-12)
    assert_same(library.search(queries, metric=metric), reference.hits(scores))


@pytest.mark.parametrize("metric", METRICS)
def test_very_wide_sparse_rows_are_never_made_dense(metric, device):
    rng = np.random.default_rng(1)
    narrow = rng.integers(1, 9, (40, 60)) * (rng.random((40, 60)) < 0.3)
    narrow[1] = 0
    width, small = 2**40, scipy.sparse.csr_matrix(narrow)
    columns = np.sort(rng.choice(width, 60))[small.indices]
    wide = scipy.sparse.csr_matrix((small.data, columns, small.indptr), (40, width))
    options = metric_options(metric)
    library = sigsim.from_array(wide, device=device)
    # With so many zeros the means vanish, and Pearson becomes cosine.
    plain = {"metric": "cosine"} if metric == "pearson" else options
    expected = reference.scores(narrow, narrow[:5], **plain)
    np.testing.assert_allclose(on_host(library.score(wide[:5], **options)), expected, atol=1e-9)
    assert not on_host(library.score(wide[1], **options)).any()


def test_sparse_queries_give_the_same_scores_when_their_columns_are_listed(device, monkeypatch):
    rng = np.random.default_rng(2)
    rows = rng.random((30, 200)) * (rng.random((30, 200)) < 0.05)
    options = {"metric": "pearson", "weights": rng.random(200)}
    monkeypatch.setattr("sigsim_kernels.queries.BATCH_CELLS", 150)
    found = sigsim.from_array(rows, device=device).score(scipy.sparse.csr_matrix(rows), **options)
    np.testing.assert_allclose(on_host(found), reference.scores(rows, rows, **options), atol=1e-12)
