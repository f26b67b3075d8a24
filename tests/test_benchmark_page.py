"""The benchmark's page, from saved figures. Nothing here is timed."""

import json
import subprocess
import sys

import pytest

from manual import ROOT


@pytest.mark.parametrize(
    ("seconds", "status", "cell"),
    [(0.004, 0, "4 ms (at most 5 ms)"), (0.006, 1, "6 ms (**missed**: at most 5 ms)")],
)
def test_a_saved_miss_shows_on_the_page_and_in_the_status(seconds, status, cell, tmp_path):
    pytest.importorskip("matplotlib", reason="needs matplotlib")
    figures = [
        ["One query", "sigsim", 2.5e12, "pairs/s", 0, 0, "Bits"],
        ["One query", "sigsim: a call", seconds, "s", 0.005, 0, ""],
    ]
    machine = {"hardware": ["a core"], "software": ["Python"]}
    record = {"title": "Bits", "machine": machine, "figures": figures, "failed": []}
    (tmp_path / "bits.json").write_text(json.dumps(record))
    line = [sys.executable, ROOT / "benchmarks/run.py", "unread", "--output", tmp_path, "--only"]
    assert subprocess.run(line, capture_output=True).returncode == status
    page = (tmp_path / "benchmarks.md").read_text()
    assert f"| One query | sigsim | 2.5e12 pairs/s; a call {cell} |" in page
    assert "2.5e12" in (tmp_path / "benchmarks.svg").read_text()
