"""The HTML view of a table, and progress bars."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import sigsim


def test_the_view_escapes_users_text(device):
    frame = pd.DataFrame({"<b>&": [1, 0], "f": [2, 2], "<script>x</script>": ["a", "b"]})
    view = sigsim.from_frame(frame, signature=["<b>&", "f"], device=device).persist()._repr_html_()
    assert "<script>" not in view
    assert "<b>" not in view
    for fact in (
        "&lt;script&gt;x",
        "&lt;b&gt;&amp;",
        "dense uint8",
        "2 bytes a row",
        f">{device}<",
    ):
        assert fact in view


def test_the_view_reads_nothing():
    def fail(block):
        raise AssertionError

    array = da.ones((5000, 3)).map_blocks(fail, meta=np.empty((0, 0)))
    assert ">5,000<" in sigsim.from_array(array)._repr_html_()
    assert ">uncounted<" in sigsim.from_array(array).where("id > 1")._repr_html_()


@pytest.mark.parametrize(
    ("work", "unit"),
    [
        (lambda library: library.persist(), "tasks"),
        (lambda library: library.neighbors(), "0/30 [00:00<?, ? queries"),
        (lambda library: sigsim.ml.pick_diverse(library, 5), "rows"),
        (lambda library: sigsim.ml.embed(library, "pcoa"), "PCoA: 00:00"),
        (lambda library: sigsim.ml.Ridge().fit(library, np.arange(30)), "steps"),
    ],
)
def test_long_work_shows_a_bar_only_to_a_person(work, unit, capsys, monkeypatch):
    monkeypatch.setattr("sigsim.runtime.progress.DELAY_SECONDS", 0)
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 10)
    library = sigsim.from_array(np.eye(30), partition_rows=10)
    with dask.config.set({"sigsim.progress": False}):
        work(library)
    assert not capsys.readouterr().err
    with dask.config.set({"sigsim.progress": True}):
        work(library)
    assert unit in capsys.readouterr().err
