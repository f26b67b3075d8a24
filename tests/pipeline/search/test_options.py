import numpy as np
import pytest
import scipy.sparse

import sigsim
from reference import assert_same

ROWS = np.array([[1, 2, 0], [0, 1, 1], [3, 0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": True}, "k must be a whole number"),
        ({"threshold": 70}, "threshold must be a number from -1 to 1"),
        ({"threshold": float("nan")}, "threshold must be"),
        ({"metric": "tanimato"}, "did you mean 'tanimoto'"),
        ({"metric": "braycurtis"}, "use the metric dice"),
        ({"metric": "tversky", "alpha": 1}, "both alpha and beta"),
        ({"metric": "tversky", "alpha": 1, "beta": -1}, "beta must be"),
        ({"alpha": 1}, "belong to the metric tversky"),
        ({"weights": [1, 2]}, "needs 3 values"),
        ({"weights": [1, -2, 3]}, "column 1 is -2"),
        ({"query_weights": [1, 2, np.inf]}, "query_weights must be finite"),
        ({"weights": ["a", "b", "c"]}, "list of numbers"),
        ({"weights": {"a": 1}}, "no names"),
        ({"columns": ["nmae"]}, "did you mean 'name'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    library = sigsim.from_array(ROWS, metadata={"name": list("abc")}, device="cpu")
    with pytest.raises(sigsim.InputError, match=message):
        library.search(ROWS, **options)


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ([1, 2], r"the queries, row 0.*width 2.*width 3"),
        ([[1, 2, 3], [1, 2]], "the queries, row 1: the signature's width is 2"),
        ([[1, 2, 3], [1, np.nan, 3]], "the queries, row 1, column 1: the value nan"),
        ([1, -2, 3], "the queries, row 0, column 1: the value -2 is negative"),
        ("queries.fps", "for a file use read"),
        ([["a", "b", "c"]], "must be real numbers"),
        (np.ones((1, 1, 3)), "1 or 2 dimensions"),
    ],
)
def test_bad_queries_are_named(queries, message):
    regular = isinstance(queries, list) and len({np.size(row) for row in queries}) == 1
    for form in [queries, np.array(queries)] if regular else [queries]:
        with pytest.raises(sigsim.InputError, match=message):
            sigsim.from_array(ROWS, device="cpu").search(form)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_a_negative_value_is_an_error_only_where_it_matters(form, device):
    rows = np.ones((9, 3))
    rows[7, 2] = -4
    library = sigsim.from_array(form(rows), device=device, partition_rows=5).persist()
    for table in (library, library.where("id != 5")):
        with pytest.raises(sigsim.InputError, match="the array, row 7, column 2: the value -4"):
            table.search([1, 1, 1])
    assert len(library.search([1, 1, 1], metric="cosine")) == 9
    assert len(library.where("id != 7").search([1, 1, 1])) == 8


def test_aliases_and_the_default_k():
    rows = np.random.default_rng(0).integers(5, size=(30, 4))
    library = sigsim.from_array(rows, device="cpu")
    for alias in ("tanimoto", "minmax"):
        assert_same(library.search(rows[0], metric=alias), library.search(rows[0], k=10))


def test_metadata_that_clashes_is_prefixed():
    metadata = {"score": [7, 8, 9], "target_score": [4, 5, 6], "name": list("abc")}
    library = sigsim.from_array(ROWS, metadata=metadata, device="cpu")
    hit = library.search(ROWS[1], k=1, columns=list(metadata)).iloc[0].to_dict()
    assert hit == {
        "query_id": 0,
        "target_id": 1,
        "score": 1,
        "rank": 1,
        "target_target_score": 8,
        "target_score": 5,
        "name": "b",
    }


def test_a_result_can_be_edited():
    hits = sigsim.from_array(ROWS, device="cpu").search(ROWS[0])
    hits.loc[0, ["target_id", "score"]] = 5, 0.5
    assert hits.loc[0, "target_id"] == 5
