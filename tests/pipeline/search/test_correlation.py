"""`pearson`, `xcorr` and `absolute` on batches of signals."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import reference
import sigsim
from reference import assert_same, on_host
from sigsim_kernels import estimates

SELECTIONS = [{"k": 3}, {"threshold": 0.3}, {"k": 2, "threshold": 0.9}]


METHODS = {
    "direct": {"few_sums": 10**9},
    "products": {"few_sums": 0, "most_multiplied_lags": 10**9},
    "spectra": {"few_sums": 0, "most_multiplied_lags": 0},
}


def force(method, monkeypatch):
    """Every lag is summed exactly, or estimated first, a few rows at a time."""
    for gpu, limits in estimates._DEVICES.items():
        limits = limits._replace(**METHODS[method], scratch_bytes=1 << 20)
        monkeypatch.setitem(estimates._DEVICES, gpu, limits)


@pytest.fixture(params=METHODS)
def method(request, monkeypatch):
    force(request.param, monkeypatch)


def waves(rng, rows, width):
    """Shifted, scaled and inverted copies of a few smooth signals, some with noise."""
    patterns = rng.normal(size=(5, 2 * width)).cumsum(axis=1)
    starts = rng.integers(width // 4 + 1, size=(rows, 1))
    chosen = patterns[rng.integers(5, size=(rows, 1)), starts + np.arange(width)]
    noise = rng.normal(size=(rows, width)) * rng.choice([0, 1e-5, 0.3, 30], (rows, 1))
    return (chosen + noise) * rng.choice([1, 1, -2], (rows, 1))


def assert_right(rows, queries, device, max_lag, absolute=False, form=np.asarray, **more):
    library = sigsim.from_array(form(rows), device=device, **more).persist()
    options = {"metric": "xcorr", "max_lag": max_lag, "absolute": absolute}
    expected, lags = reference.correlations(rows, queries, max_lag, absolute)
    scores = on_host(library.score(queries, **options))
    np.testing.assert_allclose(scores, expected, rtol=0, atol=2e-12)
    for selection in SELECTIONS:
        wanted = reference.signed_hits(scores, absolute, lags, **selection)
        assert_same(library.search(queries, **selection, **options), wanted)
    return scores


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zero_lag", {"metric": "pearson"}),
        ("zero_lag", {"metric": "xcorr", "max_lag": 0}),
        ("best_lag", {"metric": "xcorr", "max_lag": 64}),
        ("best_abs_lag", {"metric": "xcorr", "max_lag": 64, "absolute": True}),
    ],
)
def test_obspys_answers(name, options, dtype, method, waveforms, device):
    windows, templates = (
        sigsim.from_array(
            np.load(waveforms / f"{side}.npy").astype(dtype),
            pd.read_csv(waveforms / f"{side}.csv")["id"],
            device=device,
            partition_rows=200,
        )
        for side in ("windows", "templates")
    )
    expected = pd.read_csv(waveforms / "expected" / f"{name}.csv")
    size = expected["score"].abs() if "absolute" in options else expected["score"]
    ranked = expected.assign(size=size).sort_values(["query_id", "size"], ascending=[True, False])
    for k in (5, 440):
        found = windows.search(templates, k=k, **options)
        wanted = ranked.groupby("query_id").head(k).reset_index(drop=True)[expected.columns]
        pd.testing.assert_frame_equal(found[expected.columns], wanted, rtol=0, atol=1e-11)


@pytest.mark.parametrize("absolute", [False, True])
@settings(max_examples=15)
@given(
    rng=st.integers(0, 2**32).map(np.random.default_rng),
    width=st.sampled_from([1, 2, 31, 100, 301]),
    max_lag=st.sampled_from([0, 1, 7, 40, 400]),
    count=st.sampled_from([1, 3, 40]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_random_signals(rng, width, max_lag, count, dtype, absolute, method, device):
    rows = waves(rng, 70, width).astype(dtype)
    assert_right(rows, rows[:count], device, min(max_lag, width + 1), absolute, partition_rows=33)


def test_every_method_and_device_gives_the_same_floats(method, device, monkeypatch):
    rows = waves(np.random.default_rng(0), 12_000, 90).astype(np.float32)
    options = {"metric": "xcorr", "max_lag": 9, "absolute": True, "k": 20}
    library = sigsim.from_array(rows, device=device, partition_rows=5000).persist()
    found = library.search(rows[:12], **options)
    force("direct", monkeypatch)
    assert_same(found, sigsim.from_array(rows, device="cpu").search(rows[:12], **options))


def offset(rows):
    return rows + 1e12


def offset_float32(rows):
    return (rows + 1e6).astype(np.float32)


def spikes(rows):
    rows[::2, 0], rows[::3, 77] = 1e13, -3e9
    return rows.astype(np.float32)


def gaps(rows):
    rows += 5000
    rows[::2, 40:], rows[1::4, :100], rows[5], rows[7] = 0, 0, 0, 0.1
    return rows


def short_integers(rows):
    return (rows * 1000).clip(-32768, 32767).astype(np.int16)


def long_integers(rows):
    return rows.astype(np.int64) + 2**52


def extremes(rows):
    return rows * np.resize([1e290, 1e-290, 1, 1e-320], (len(rows), 1))


def subnormal_float32(rows):
    return (rows * 1e-41).astype(np.float32)


@pytest.mark.parametrize(
    "spoil",
    [
        offset,
        offset_float32,
        spikes,
        gaps,
        short_integers,
        long_integers,
        extremes,
        subnormal_float32,
    ],
)
def test_awkward_signals(spoil, method, device):
    rows = spoil(waves(np.random.default_rng(1), 60, 130))
    assert_right(rows, rows[:8], device, 12, absolute=True)
    at_zero = assert_right(rows, rows[:8], device, 0)
    library = sigsim.from_array(rows, device=device)
    assert on_host(library.score(rows[:8], metric="pearson")).tobytes() == at_zero.tobytes()
    assert at_zero.diagonal().tolist() == [float(row.min() < row.max()) for row in rows[:8]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("highest", [1, 5])
def test_bits_and_sparse_rows_are_signals_too(form, highest, method, device):
    rows = reference.families_of_counts(np.random.default_rng(2), 90, 300).clip(0, highest)
    assert_right(rows, rows[:3], device, 6, form=form)


def test_a_tie_goes_to_the_lag_nearest_zero_and_then_to_the_negative_one(method, device):
    pulse = np.eye(9)
    rows = np.array([pulse[3] + pulse[5], pulse[1] + pulse[7], np.ones(9), pulse[6]]) * 0.1
    library = sigsim.from_array(rows, device=device)
    found = library.search(pulse[4] * 0.3, metric="xcorr", max_lag=10**12).sort_values("target_id")
    assert found["lag"].tolist() == [-1, -3, 0, 2]
    assert found["score"].tolist()[2] == 0
    opposed = sigsim.from_array(pulse[5] - pulse[3], device=device)
    found = opposed.search(pulse[4], metric="xcorr", max_lag=3, absolute=True)
    assert (found["lag"][0], found["score"][0] < 0) == (-1, True)


@pytest.mark.parametrize("metric", ["cosine", "pearson"])
@pytest.mark.parametrize("share", [1, 0.05])
@pytest.mark.parametrize("count", [1, 50])
def test_absolute_ranks_by_size_and_keeps_the_sign(metric, share, count, device):
    rng = np.random.default_rng(3)
    rows = (waves(rng, 3000, 300) * (rng.random(300) < share)).round()
    rows[2000:] = rows[2000:] > 3  # another encoding
    options = {"metric": metric, "weights": rng.random(300) if count > 1 else None}
    library = sigsim.from_array(rows, device=device, partition_rows=1000).persist()
    scores = on_host(library.score(rows[:count], absolute=True, **options))
    np.testing.assert_allclose(scores, reference.scores(rows, rows[:count], **options), atol=1e-12)
    for selection in ({"k": 400}, {"threshold": 0.95}):
        found = library.search(rows[:count], absolute=True, **selection, **options)
        assert_same(found, reference.signed_hits(scores, True, **selection))
        assert (found["score"] < 0).any()


def test_a_table_of_copies_gives_the_first_rows(device):
    rows = np.tile(np.float32([1, 5, 2, 4]), (200_000, 1))
    rows[::2] *= -1
    library = sigsim.from_array(rows, device=device).persist()
    found = library.search(rows[:9], metric="xcorr", max_lag=2, absolute=True, k=4)
    assert found["target_id"].tolist() == [0, 1, 2, 3] * 9
    assert found["score"][:4].tolist() == [1, -1, 1, -1]


def test_long_rows_at_every_lag(device):
    rng = np.random.default_rng(4)
    rows = rng.normal(size=(5, 40_000)).astype(np.float32)
    rows[3, 31_000:] += 9 * rows[0, :9000]
    found = sigsim.from_array(rows, device=device).search(rows[0], metric="xcorr", max_lag=40_000)
    assert found[["target_id", "lag"]][:2].to_numpy().tolist() == [[0, 0], [3, 31_000]]
    query, row = (side - side.mean() for side in rows[[0, 3]].astype(float))
    expected = row[31_000:] @ query[:9000] / np.sqrt((row @ row) * (query @ query))
    assert found["score"][1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("count", [1, 9])
def test_more_long_rows_than_warps(count, device):
    rows = waves(np.random.default_rng(6), 4500, 801)
    library = sigsim.from_array(rows, device=device, partition_rows=2100).persist()
    scores = on_host(library.score(rows[-count:], metric="pearson"))
    np.testing.assert_allclose(scores, reference.scores(rows, rows[-count:], "pearson"), atol=1e-12)
    assert_same(library.search(rows[-count:], metric="pearson"), reference.hits(scores))


def test_the_lag_goes_wherever_hits_do(device):
    rows = waves(np.random.default_rng(5), 30, 40)
    metadata = {"lag": np.arange(30) * 10}
    library = sigsim.from_array(rows, metadata=metadata, device=device, partition_rows=7)
    options = {"metric": "xcorr", "max_lag": 5, "absolute": True}
    scores, lags = reference.correlations(rows, rows, 5, absolute=True)
    found = library.neighbors(k=2, rows=True, columns="lag", **options)
    assert list(found.columns)[3:] == ["rank", "lag", "query_row", "target_row", "target_lag"]
    assert found["lag"].tolist() == lags[found["target_row"], found["query_row"]].tolist()
    lazy = library.neighbors(k=2, rows=True, columns="lag", compute=False, **options)
    assert_same(on_host(lazy).reset_index(drop=True), found)
    nothing = library.where("id < 0").search(rows[0], **options)
    assert (len(nothing), nothing["lag"].dtype) == (0, np.int64)
    np.testing.assert_allclose(library.distances(**options), 1 - np.abs(scores), atol=2e-12)


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ([1, 2], {"metric": "xcorr", "max_lag": 1}, r"\(width 2\) do not match .* \(width 3\)"),
        ([1, 2, 3], {"metric": "xcorr"}, "xcorr needs max_lag"),
        ([1, 2, 3], {"metric": "xcorr", "max_lag": -1}, "max_lag must be a whole number of 0"),
        ([1, 2, 3], {"metric": "xcorr", "max_lag": 1.5}, "max_lag must be a whole number of 0"),
        ([1, 2, 3], {"metric": "pearson", "max_lag": 1}, "max_lag belongs to the metric xcorr"),
        ([1, 2, 3], {"absolute": True}, "absolute belongs to cosine, pearson and xcorr"),
        ([1, 2, 3], {"metric": "pearson", "absolute": "no"}, "absolute must be True or False"),
        (
            pd.Series({"a": 1, "d": 2}),
            {"metric": "xcorr", "max_lag": 1},
            "needs the same samples on both sides",
        ),
        (pd.Series({"a": 1, "b": 2}), {"metric": "xcorr", "max_lag": 1}, "needs the same samples"),
    ],
)
def test_bad_options(query, options, message):
    table = (
        pd.DataFrame([[1, 5, 2]], columns=list("abc")) if hasattr(query, "iloc") else [[1, 5, 2]]
    )
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.from_array(table, device="cpu").search(query, **options)
