"""Outputs at a URL that is no object store, so that half an upload would show."""

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

SYSTEM = fsspec.filesystem("memory")


@pytest.fixture
def neighbors(command, tmp_path):
    """Writes to a URL: the status, and then the contents of every file beside it."""
    np.save("a.npy", [[1, 1], [1, 0]])

    def run(options=""):
        status, *_ = command(f"neighbors a.npy -o memory://{tmp_path}/a.csv --device cpu {options}")
        return status, [SYSTEM.cat_file(path) for path in SYSTEM.find(str(tmp_path))]

    return run


def test_an_output_replaces_the_last(neighbors, command):
    for metric in ("ruzicka", "dice"):
        piped = command(f"neighbors a.npy --metric {metric} --device cpu")[1]
        assert neighbors(f"--metric {metric}") == (0, [piped.encode()])


def test_an_upload_that_is_cut_off_leaves_only_the_old_output(neighbors, monkeypatch):
    def cut_off(system, source, target):
        system.pipe_file(target, b"query_")
        raise ConnectionError("reset")

    _, old = neighbors()
    monkeypatch.setattr(MemoryFileSystem, "put_file", cut_off)
    assert neighbors("--metric dice") == (1, old)
