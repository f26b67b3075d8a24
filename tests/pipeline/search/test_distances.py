"""`distances` and `normalize`."""

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import reference
import sigsim
from reference import METRICS, assert_same, metric_options, on_host

ROWS = reference.families_of_counts(np.random.default_rng(0), 40, 90)


@pytest.mark.parametrize("metric", METRICS)
def test_distances_have_a_row_for_each_query(metric, device, monkeypatch):
    monkeypatch.setattr("sigsim.search.scores.MOST_CHUNK_SCORES", 200)
    ids = [f"{n:03}" for n in range(40)]
    library = sigsim.from_array(ROWS, ids, device=device, partition_rows=15).where("id != '002'")
    found, rows = library.distances(**metric_options(metric)), np.delete(ROWS, 2, axis=0)
    assert list(found.index) == list(found.columns) == ids[:2] + ids[3:]
    expected = 1 - reference.scores(rows, rows, **metric_options(metric)).T
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14)


def test_distances_of_no_rows_and_of_too_many():
    library = sigsim.from_array(ROWS, device="cpu")
    assert library.where("id < 0").distances().shape == (0, 0)
    refused = pytest.raises(sigsim.ResultTooLargeError, match=r"40 rows.*use neighbors")
    with dask.config.set({"sigsim.max-hits": 100}), refused:
        library.distances()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("scale", [lambda x: x, lambda x: x > 0, lambda x: x * np.float32(1e-42)])
def test_normalize_treats_rows_and_queries_alike(form, scale, device):
    rows = scale(np.vstack([ROWS, np.zeros((1, 90), np.uint8)]))
    shares = rows / np.maximum(rows.sum(axis=1, keepdims=True, dtype=float), 1e-300)
    plain = sigsim.from_array(form(rows), device=device, partition_rows=15)
    library = plain.normalize()
    np.testing.assert_array_equal(on_host(library.to_dask_array()), shares)
    scores = on_host(library.score(form(rows[:4])))
    np.testing.assert_allclose(scores, reference.scores(shares, shares[:4]), atol=1e-14)
    assert scores.diagonal().tolist() == [1] * 4
    for table in (library, library.normalize(), library.persist(), plain.persist().normalize()):
        for queries in (rows[:4], plain.where("id < 4"), library.where("id < 4")):
            assert_same(table.search(queries), reference.hits(scores))
    assert len(library.where("id > 30")) == 10


def test_features_that_only_the_query_has_count_in_its_total(device):
    library = sigsim.from_array(pd.DataFrame({"a": [3], "b": [1]}), device=device).normalize()
    hits = library.search(pd.DataFrame({"c": [4], "a": [4]}), metric="dice")
    assert hits["score"].tolist() == [0.5]


@pytest.mark.parametrize(
    ("last", "message"),
    [([2, -1], "column 1: the value -1"), ([1e308, 1e308], "total is too large")],
)
def test_a_row_that_cannot_be_normalized_is_named(last, message, device):
    library = sigsim.from_array([[1, 2], [3, 1], last], device=device).where("id > 0").normalize()
    with pytest.raises(sigsim.InputError, match=f"row 2.*{message}.*cannot be normalized"):
        library.search([1, 1], metric="cosine")
