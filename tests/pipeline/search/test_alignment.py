import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
from reference import assert_same, metric_options, on_host

METRICS = ["ruzicka", "jaccard", "tversky", "containment", "cosine", "pearson"]


def as_text(rows, features, transposed):
    cells = np.array([["id", *features], *([f"r{n}", *row] for n, row in enumerate(rows))])
    return "\n".join(map(",".join, cells.T if transposed else cells))


@given(
    seed=st.integers(0, 99),
    metric=st.sampled_from(METRICS),
    highest=st.sampled_from([1, 3, 70_000]),
    transposed=st.tuples(st.booleans(), st.booleans()),
    widths=st.tuples(st.integers(2, 60), st.integers(2, 60)),
)
def test_named_features_are_aligned_whether_dense_or_sparse(
    read, device, seed, metric, highest, transposed, widths
):
    rng, tables, whole = np.random.default_rng(seed), [], []
    chosen = [np.append(0, 1 + rng.permutation(70)[: width - 1]) for width in widths]
    for name, features, flip in zip("ab", map(rng.permutation, chosen), transposed, strict=True):
        rows = rng.integers(1, highest + 1, (6, len(features))) * (
            rng.random((6, len(features))) < 0.4
        )
        text = as_text(rows, [f"f{n}" for n in features], flip)
        tables.append(read(text, f"{name}.csv", transpose=flip, device=device))
        whole.append(np.zeros((6, 71), np.int64))
        whole[-1][:, features] = rows
    union, options = np.union1d(*chosen), metric_options(metric)
    expected = reference.scores(whole[0][:, union], whole[1][:, union], **options)
    np.testing.assert_allclose(on_host(tables[0].score(tables[1], **options)), expected, atol=1e-12)
    best = tables[0].search(tables[1], k=1, **options)["score"]
    np.testing.assert_allclose(best, expected.max(axis=0), atol=1e-12)


def test_features_in_another_letter_case_are_paired_with_a_warning(read):
    library = read("id,Poa annua,CO,Co\nx,1,2,3\ny,4,0,1\n")
    with pytest.warns(UserWarning, match="took the features 'POA  ANNUA' .* for 'Poa annua'"):
        hits = library.search(read("ID,Co,POA  ANNUA,CO\nx,3,1,2\ny,1,4,0\n", "b.csv"))
    assert_same(hits, library.search(library))
