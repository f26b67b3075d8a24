import io

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("options", ["", "--width 256", "--step 1", "--width 256 --step 1"])
def test_templates_slide_along_a_record(options, command, waveforms, device):
    status, out, err = command(
        f"search --metric pearson --min-separation 256 --device {device} {options} --queries",
        waveforms / "templates.npy",
        waveforms / "continuous.npy",
    )
    assert status == 0
    assert "is a record: windows of 256 samples, step 1" in err
    peaks = pd.read_csv(waveforms / "expected" / "continuous_peaks.csv")
    assert pd.read_csv(io.StringIO(out))["target_id"][:10].tolist() == peaks["target_id"].tolist()


def test_lags_and_signs_are_written(command, waveforms, device):
    line = f"search --metric xcorr --max-lag 64 --absolute -k 440 --device {device} --queries"
    status, out, _ = command(line, waveforms / "templates.npy", waveforms / "windows.npy")
    found = pd.read_csv(io.StringIO(out)).sort_values(["query_id", "target_id"])
    expected = pd.read_csv(waveforms / "expected" / "best_abs_lag.csv")
    assert status == 0
    np.testing.assert_allclose(found[["score", "lag"]], expected[["score", "lag"]], atol=1e-11)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search long.npy --queries short.npy", "(width 20) do not match"),
        ("search short.npy --queries long.npy --metric pearson", "(width 100) do not match"),
        ("search long.npy --queries short.npy --metric pearson --width 10", "has 20 values"),
        ("search rows.npy --queries short.npy --step 1", "one vector of samples"),
        ("search rows.npy --queries rows.npy --min-separation 3", "windows of a record"),
        ("search rows.csv --queries short.npy --step 1", "takes no step"),
        ("search long.npy --queries column.npy --metric pearson", "templates must be rows"),
        ("neighbors long.npy --step 2", "need a width and a step"),
    ],
)
def test_lengths_that_do_not_fit(line, message, command):
    np.save("long.npy", np.arange(100.0))
    np.save("short.npy", np.arange(20.0))
    np.save("column.npy", np.arange(20.0)[:, None])
    np.save("rows.npy", np.ones((3, 20)))
    pd.DataFrame({"a": [1], "b": [2]}).to_csv("rows.csv", index=False)
    status, _, err = command(line)
    assert status == 2
    assert message in err


def test_info_describes_the_windows(command):
    np.save("long.npy", np.arange(100.0) / 3)
    status, out, _ = command("info long.npy --width 10 --step 5")
    assert status == 0
    assert "windows of float64" in out
    assert "19" in out
