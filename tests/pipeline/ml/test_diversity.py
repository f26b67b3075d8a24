import numpy as np
import pytest

import reference
import sigsim
from reference import on_host
from sigsim import ml

ROWS = reference.families_of_counts(np.random.default_rng(0), 300, 200)
ROWS[[5, 200]] = 0


def one_at_a_time(scores, count, first):
    picks = list(first)
    while len(picks) < count:
        nearest = scores[:, picks].max(axis=1)
        nearest[picks] = np.inf
        picks.append(int(nearest.argmin()))
    return picks


@pytest.mark.parametrize(("candidates", "count"), [(1024, 300), (7, 60), (100, 300)])
@pytest.mark.parametrize("metric", ["ruzicka", "tversky", "pearson"])
def test_it_equals_picking_one_at_a_time(candidates, count, metric, device, monkeypatch):
    monkeypatch.setattr("sigsim.ml.diversity.CANDIDATES", candidates)
    library, options = (
        sigsim.from_array(ROWS, device=device, partition_rows=110),
        reference.metric_options(metric),
    )
    expected = one_at_a_time(on_host(library.score(ROWS, **options)), count, [250, 3])
    assert ml.pick_diverse(library, count, first=[250, 3], **options).tolist() == expected


def test_rdkits_picks(molecules, rdkit, device):
    from rdkit import DataStructs
    from rdkit.SimDivFilters import MaxMinPicker

    path = molecules / "lipo_morgan2_1024.fps"
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    prints = [DataStructs.CreateFromFPSText(line.split()[0]) for line in lines]
    expected = MaxMinPicker().LazyBitVectorPick(prints, len(prints), 200, firstPicks=[17])
    assert ml.pick_diverse(sigsim.read(path, device=device), 200, first=17).tolist() == list(
        expected
    )


def test_the_seed_settles_the_picks_and_they_join(device):
    library = sigsim.from_array(ROWS, device=device, partition_rows=100).where("id >= 100")
    picks = ml.pick_diverse(library, 5, seed=3).tolist()
    assert picks != ml.pick_diverse(library, 5, seed=4).tolist()
    joined = on_host(
        library.join(ml.pick_diverse(library, 5, seed=3, as_column=True), names="pick")
    )
    assert (joined[joined["pick"] >= 0].sort_values("pick")["id"] - 100).tolist() == picks


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 301}, "picking 301 needs at least 301 rows"),
        ({"n": 0}, "n must be a whole number"),
        *(
            ({"n": 2, "first": first}, "first must be")
            for first in ([1, 1], [300], -1, [], [1, 2, 3], 0.5)
        ),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sigsim.InputError, match=message):
        ml.pick_diverse(sigsim.from_array(ROWS), **options)
