import io

import numpy as np
import pandas as pd
import pytest

import sigsim

pytest.importorskip("matplotlib", reason="needs Matplotlib")

POINTS = np.random.default_rng(0).normal(size=(40, 2))
AWKWARD = ["_first", r"$\frac{$", "a\nb", None]


def drawn(figure):
    """Its first axes, once it is known to render."""
    figure.savefig(io.BytesIO(), format="png")
    return figure.axes[0]


def test_scores_are_counted_block_by_block(digits, device):
    library = sigsim.from_array(digits[0], device=device, partition_rows=500)
    axes = drawn(sigsim.plot.scores(library.score(digits[0][:3]), threshold=0.7))
    passing = len(library.search(digits[0][:3], threshold=0.7))
    assert axes.patches[0].get_data().values.sum() == 3 * 1797
    assert axes.get_legend().get_texts()[0].get_text() == f"{passing} of 5,391 reach 0.7"
    for compute in (True, False):
        hits = library.search(digits[0][:3], compute=compute)
        assert drawn(sigsim.plot.scores(hits)).patches[0].get_data().values.sum() == 30


def test_a_map_is_coloured_by_names_as_they_are(device):
    library = sigsim.from_array(np.eye(40), metadata={"$k$": AWKWARD * 10}, device=device)
    axes = drawn(sigsim.plot.embedding(library, POINTS, color="$k$"))
    names = [text.get_text() for text in axes.get_legend().get_texts()]
    assert names == [r"\$\frac{\$", "_first", r"a\nb", "missing"]
    (dots,) = axes.collections
    colours = dict(
        zip(map(tuple, dots.get_offsets()), map(tuple, dots.get_facecolors()), strict=True)
    )
    in_order = [colours[tuple(point)] for point in POINTS]
    assert (in_order, len(set(in_order))) == (in_order[:4] * 10, 4)


def test_many_numbers_get_a_scale_unless_they_are_categories():
    library, values = sigsim.from_array(np.eye(40)), np.r_[np.nan, 1:40]
    figure = sigsim.plot.embedding(library, POINTS, color=values)
    assert [len(dots.get_offsets()) for dots in drawn(figure).collections] == [1, 39]
    assert len(figure.axes) == 2
    axes = drawn(sigsim.plot.embedding(library, POINTS, color=values, categorical=True))
    assert axes.get_legend().get_texts()[-2].get_text() == "29 others"


def test_a_heat_map_puts_similar_rows_together():
    rows, ids = [[5, 0], [0, 5], [4, 0], [0, 4]], ["a", "$b", "c$", "d"]
    axes = drawn(sigsim.plot.distances(sigsim.from_array(rows, ids).distances()))
    assert [text.get_text() for text in axes.get_yticklabels()] == ["a", r"c\$", r"\$b", "d"]
    np.testing.assert_allclose(axes.images[0].get_array()[0], [0, 0.2, 1, 1])


def test_hits_are_drawn_with_their_ids_and_scores():
    pytest.importorskip("rdkit.Chem.Draw", reason="needs RDKit, able to draw", exc_type=ImportError)
    hits = pd.DataFrame({"target_id": AWKWARD[:3], "score": 0.5, "SMILES": ["CCO", None, "C("]})
    figure = sigsim.plot.molecules(hits, per_row=2)
    assert drawn(figure).get_title() == "_first\n0.500"
    assert [len(axes.images) for axes in figure.axes] == [1, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sigsim.plot.scores([]), "no scores to plot"),
        (lambda: sigsim.plot.scores([np.nan]), "must be finite"),
        (lambda: sigsim.plot.scores(pd.DataFrame({"a": [1]})), "has no column 'score'"),
        (lambda: sigsim.plot.distances(np.eye(2)), "the square frame"),
        (lambda: sigsim.plot.embedding(sigsim.from_array([1]), POINTS), "two columns and 1 rows"),
        (
            lambda: sigsim.plot.embedding(sigsim.from_array([1]), POINTS[:1], color="x"),
            "no column 'x'",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sigsim.InputError, match=message):
        call()


def test_long_names_keep_their_ends_and_scores_may_count_by_size():
    taxa = [f"k__Bacteria; p__Firmicutes; c__Clostridia; o__{end}" for end in "AB"] * 20
    axes = drawn(sigsim.plot.embedding(sigsim.from_array(np.eye(40)), POINTS, color=taxa))
    assert [text.get_text()[-4:] for text in axes.get_legend().get_texts()] == ["o__A", "o__B"]
    axes = drawn(sigsim.plot.scores([1, -1, 0], threshold=0.9, absolute=True))
    assert axes.get_legend().get_texts()[0].get_text() == "2 of 3 reach 0.9"
