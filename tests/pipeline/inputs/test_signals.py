"""The windows of a record."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import reference
import sigsim
from reference import METRICS, assert_same, matrix, metric_options, on_host

RECORD = np.random.default_rng(0).normal(size=600).cumsum()


def copied(record, width, step=1, **options):
    windows = sliding_window_view(record, width)[::step]
    return sigsim.from_array(windows, np.arange(len(windows)) * step, **options)


@pytest.mark.parametrize("partition_rows", [None, 1000])
def test_obspys_correlations_and_peaks(partition_rows, waveforms, device):
    record, templates = (np.load(waveforms / f"{n}.npy") for n in ("continuous", "templates"))
    windows = sigsim.from_signal(record, width=256, device=device, partition_rows=partition_rows)
    scores = on_host(windows.score(templates[0], metric="pearson"))[:, 0]
    expected = np.load(waveforms / "expected" / "continuous_cc.npy")
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-9)
    peaks = pd.read_csv(waveforms / "expected" / "continuous_peaks.csv")
    for selection in ({"k": 10}, {"threshold": 0.2188}):
        found = windows.search(templates[0], metric="pearson", min_separation=256, **selection)
        assert found["target_id"].tolist() == peaks["target_id"].tolist()
        np.testing.assert_allclose(found["score"], peaks["score"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("metric", [*METRICS, "xcorr"])
@pytest.mark.parametrize("step", [1, 7, 50])
def test_windows_score_as_their_copies_do(metric, step, device):
    record = np.abs(RECORD).round().astype(np.int16) if step == 7 else np.abs(RECORD)
    options = {**metric_options(metric), **({"max_lag": 4} if metric == "xcorr" else {})}
    windows = sigsim.from_signal(record, width=40, step=step, device=device, partition_rows=70)
    copies, queries = copied(record, 40, step, device="cpu"), record[100:420].reshape(8, 40)
    assert_same(windows.search(queries, **options), copies.search(queries, **options))
    some = "id > 45 and id != 350"
    assert_same(
        windows.where(some).persist().where("id != 100").neighbors(k=2, **options),
        copies.where(some).where("id != 100").neighbors(k=2, **options),
    )


def test_each_window_is_normalised_afresh(device):
    record = np.tile(RECORD[:100], 6) + np.repeat([0, 1e9, -1e12, 0, 0, 0], 100)
    record[330], record[400:520] = 1e15, 0
    windows = sigsim.from_signal(record, width=30, device=device)
    expected = reference.scores(sliding_window_view(record, 30), record[10:40], "pearson")
    scores = on_host(windows.score(record[10:40], metric="pearson"))
    np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-12)
    assert not scores[400:491].any()


def test_the_windows_are_not_copied(device):
    record = np.random.default_rng(1).normal(size=200_000).astype(np.float32)
    windows = sigsim.from_signal(record, width=500, device=device, partition_rows=50_000).persist()
    summary = windows._table.summary()
    assert summary.encodings == {"windows of float32"}
    assert summary.block_bytes < 1.01 * record.nbytes
    template = record[123_456:][:500].copy()
    record[:] = 0  # a persisted table has its own samples
    assert windows.search(template, metric="pearson", k=1).iloc[0].tolist() == [0, 123_456, 1, 1]


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        lambda record: pd.Series(record, pd.date_range("2026-01-01", periods=len(record))),
        lambda record: record.astype(">f8"),
        lambda record: np.repeat(record, 2)[::2],
        lambda record: record[:, None],
        np.ma.masked_invalid,
        lambda record: da.from_array(record, chunks=37),
        pytest.param(lambda record: __import__("cupy").asarray(record), marks=pytest.mark.gpu),
    ],
)
def test_kinds_of_record(form, device):
    windows = sigsim.from_signal(form(RECORD), width=50, step=9, device=device, partition_rows=13)
    assert matrix(windows) == sliding_window_view(RECORD, 50)[::9].tolist()
    assert on_host(windows.column("id")).tolist() == list(range(0, 551, 9))


def test_windows_are_a_table_like_any_other(device, tmp_path):
    record = np.abs(RECORD[:60])
    windows = sigsim.from_signal(record, width=8, step=3, device=device)
    copies = copied(record, 8, 3, device="cpu")
    assert matrix(windows.normalize()) == matrix(copies.normalize())
    assert (on_host(windows.to_dask_array(sparse=True)).toarray() == matrix(copies)).all()
    assert_same(copies.search(windows), copies.search(copies))
    windows.write(tmp_path / "a.sigs")
    assert_same(sigsim.read(tmp_path / "a.sigs", device=device).neighbors(), copies.neighbors())
    with pytest.raises(sigsim.InputError, match="the record, row 1, column 2: the value -1"):
        sigsim.from_signal([1, 2, 3, -1], width=3, device=device).search([1, 1, 1])


@pytest.mark.parametrize("by_column", [False, True])
def test_a_record_in_a_file(by_column, device, tmp_path):
    np.save(tmp_path / "a.npy", RECORD[:, None] if by_column else RECORD)
    windows = sigsim.read(tmp_path / "a.npy", width=50, step=9, device=device, partition_rows=13)
    assert matrix(windows) == sliding_window_view(RECORD, 50)[::9].tolist()
    with pytest.raises(sigsim.InputError, match="need a width and a step"):
        sigsim.read(tmp_path / "a.npy", step=1)
    np.save(tmp_path / "b.npy", RECORD)
    with pytest.raises(sigsim.InputError, match="a record is one file, but there are 2"):
        sigsim.read(tmp_path, width=50, step=1)


@pytest.mark.parametrize(
    ("record", "state"),
    [
        (np.where(np.arange(20) == 12, np.nan, RECORD[:20]), "nan, which is not finite"),
        (np.ma.masked_equal(np.arange(20), 12), "masked"),
        (da.ma.masked_equal(da.arange(20, chunks=3), 12), "masked"),
        (pd.Series([*range(12), None, *range(7)], dtype="Int32"), "nan, which is not finite"),
    ],
)
def test_bad_samples(record, state, device):
    options = {"width": 4, "device": device, "partition_rows": 4}
    with pytest.raises(sigsim.InputError, match=f"the record, row 5: sample 12 is {state}"):
        sigsim.from_signal(record, step=2, **options).persist()
    with pytest.warns(sigsim.SkippedRowWarning):
        windows = sigsim.from_signal(record, step=2, on_error="skip", **options).persist()
    assert windows.skipped()["id"].tolist() == ["10", "12"]
    found = windows.search([1, 2, 3, 5], metric="pearson")
    assert sorted(found["target_id"]) == [0, 2, 4, 6, 8, 14, 16]
    assert len(sigsim.from_signal(record, step=7, **options).persist()) == 3  # none holds it


@settings(max_examples=20)
@given(
    step=st.sampled_from([1, 3]),
    least=st.sampled_from([1, 2, 3, 4, 25, 10**30]),
    k=st.sampled_from([None, 1, 6]),
    absolute=st.booleans(),
)
def test_min_separation_keeps_the_best_of_near_hits(step, least, k, absolute, device):
    windows = sigsim.from_signal(RECORD, width=20, step=step, device=device, partition_rows=64)
    queries = RECORD[:60].reshape(3, 20)
    options = {"metric": "pearson", "absolute": absolute, "threshold": 0.6}
    found = windows.search(queries, k=k, min_separation=least, **options)
    assert_same(found, reference.separated(windows.search(queries, **options), least, k))


def test_only_separated_hits_count_towards_the_limit(device):
    windows = sigsim.from_signal(RECORD, width=20, device=device)
    queries, options = RECORD.reshape(30, 20), {"metric": "pearson", "k": 3, "min_separation": 50}
    expected = windows.search(queries, **options)
    with dask.config.set({"sigsim.max-hits": 1000}):
        assert_same(windows.search(queries, **options), expected)


def test_negative_samples_are_found_without_copying_the_windows(device):
    record = np.ones(100_000, np.float32)
    record[99_998] = -2
    options = {"width": 20_000, "device": device, "partition_rows": 100_000}
    tracemalloc.start()
    try:
        with pytest.raises(sigsim.InputError, match=r"row 79999, column 19999: the value -2\.0"):
            sigsim.from_signal(record, **options).search(record[:20_000])
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()
    windows = sigsim.from_signal([1, 2, -1, 3, 1, 2], width=2, on_error="skip", device=device)
    with pytest.warns(sigsim.SkippedRowWarning):
        assert windows.search([1, 2])["target_id"].tolist() == [0, 4, 3]


def test_a_windows_own_event_is_no_neighbour_of_it(device):
    windows = sigsim.from_signal(RECORD[:150], width=20, step=2, device=device, partition_rows=30)
    every = windows.neighbors(metric="pearson", k=1000)
    apart = every[(every["query_id"] - every["target_id"]).abs() >= 15]
    options = {"metric": "pearson", "k": 3, "min_separation": 15}
    assert_same(windows.neighbors(**options), reference.separated(apart, 15, 3))
    lazy = on_host(windows.neighbors(compute=False, **options))
    assert_same(lazy.reset_index(drop=True), reference.separated(apart, 15, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sigsim.from_signal([1, 2], width=3), "has 2 samples, fewer than a window's 3"),
        (lambda: sigsim.from_signal([], width=3), "has 0 samples"),
        (lambda: sigsim.from_signal(np.ones((3, 9)), width=3), r"one vector .* \(3, 9\)"),
        (lambda: sigsim.from_signal([1j, 2], width=1), "real numbers, not complex128"),
        (lambda: sigsim.from_signal("a.npy", width=1), "for a file use read"),
        (lambda: sigsim.from_signal([1, 2], width=0), "width must be a whole number"),
        (lambda: sigsim.from_signal([1, 2], width=1, step=0), "step must be a whole number"),
        (lambda: sigsim.from_signal(RECORD, width=3).search([1, 2]), r"\(width 2\) do not match"),
        (lambda: sigsim.from_array([[1]]).search([1], min_separation=2), "use from_signal"),
        (lambda: sigsim.from_signal([1], width=1).search([1], min_separation=0), "whole number"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sigsim.InputError, match=message):
        call()
