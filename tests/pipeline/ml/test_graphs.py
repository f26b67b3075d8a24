import dask
import numpy as np
import pytest

import reference
import sigsim
from reference import on_host
from sigsim import ml

ROWS = reference.families_of_counts(np.random.default_rng(0), 400, 200)
ROWS[7] = 0


@pytest.mark.parametrize("options", [{}, reference.metric_options("tversky")])
def test_each_row_is_its_own_nearest_even_among_duplicates(options, device, monkeypatch):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 90)
    library = sigsim.from_array(ROWS, device=device, partition_rows=130)
    found = ml.knn(library, k=6, **options)
    assert {type(each).__module__ for each in found} == {"cupy" if device == "gpu" else "numpy"}
    rows, distances = map(on_host, found)
    hits = reference.without_self(reference.scores(ROWS, ROWS, **options), k=5)
    assert rows.tolist() == np.c_[range(400), hits["target_id"].to_numpy().reshape(-1, 5)].tolist()
    assert not distances[:, 0].any()
    np.testing.assert_array_equal(distances[:, 1:].ravel(), 1 - hits["score"])


@pytest.mark.parametrize(("count", "k", "shape"), [(3, 9, (3, 3)), (3, 1, (3, 1)), (0, 4, (0, 0))])
def test_few_rows_or_neighbours(count, k, shape, device):
    library = sigsim.from_array(ROWS, device=device, partition_rows=2).where(f"id < {count}")
    assert [each.shape for each in ml.knn(library, k=k)] == [shape, shape]
    assert ml.threshold_graph(library, 0.5).shape == (count, count)


def test_the_threshold_graph_holds_the_scores_that_pass(device, monkeypatch):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 90)
    library = sigsim.from_array(ROWS, device=device, partition_rows=100).where("id >= 110")
    graph = on_host(ml.threshold_graph(library, 0.6, metric="containment"))
    scores = reference.scores(ROWS[110:], ROWS[110:], "containment").T * (1 - np.eye(290))
    assert graph.has_sorted_indices
    np.testing.assert_array_equal(graph.toarray(), np.where(scores >= 0.6, scores, 0))


def test_absolute_correlations_are_near_whatever_their_sign(device):
    library = sigsim.from_array([[1, 2, 4], [3, 1, 2], [-1, -2, -4]], device=device)
    rows, distances = map(on_host, ml.knn(library, k=2, metric="pearson", absolute=True))
    assert (rows[0].tolist(), distances[0].tolist()) == ([0, 2], [0, 0])


def test_a_graph_beyond_memory_is_refused():
    with dask.config.set({"sigsim.max-hits": 500}):
        with pytest.raises(sigsim.ResultTooLargeError, match="raise the threshold"):
            ml.threshold_graph(sigsim.from_array(ROWS), 0)
        with pytest.raises(sigsim.ResultTooLargeError, match="lower k"):
            ml.knn(sigsim.from_array(ROWS), k=50)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda library: ml.knn(ROWS), "knn takes a Signatures, not ndarray"),
        (lambda library: ml.knn(library, k=0), "k must be a whole number"),
        (lambda library: ml.knn(library, wieghts=[1]), "did you mean 'weights'"),
        (lambda library: ml.knn(library, metric="shared"), "scores above 1"),
        (lambda library: ml.threshold_graph(library, 70), "threshold must be a number from -1"),
    ],
)
def test_bad_input(call, message, monkeypatch):
    monkeypatch.setattr("sigsim.search.metrics._registered", {})
    sigsim.register_metric("shared", "I")
    with pytest.raises(sigsim.InputError, match=message):
        call(sigsim.from_array(ROWS))
