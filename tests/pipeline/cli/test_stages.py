import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sigsim
from reference import on_host


@pytest.fixture
def library(command, digits):
    images, labels = (each[:150] for each in digits)
    ids = [f"{number:03}" for number in range(150)]
    pd.DataFrame({"id": ids, "ink": list(images), "cluster": labels}).to_parquet("a.parquet")
    return sigsim.read("a.parquet", device="cpu")


def rows_of(result):
    status, out, _ = result
    assert status == 0
    return pd.read_csv(io.StringIO(out), dtype={"id": str})


def test_cluster_marks_the_centres_and_keeps_the_metadata(command, library, device):
    result = command(f"cluster a.parquet --threshold 0.7 --columns cluster --device {device}")
    labels, centres = sigsim.ml.cluster(library, threshold=0.7, return_centers=True)
    rows = rows_of(result)
    assert list(rows.columns) == ["id", "cluster", "center", "source_cluster"]
    assert rows["cluster"].tolist() == labels.tolist()
    assert np.flatnonzero(rows["center"]).tolist() == sorted(centres)
    assert f"150 rows in {len(centres)} clusters" in result[2]


@pytest.mark.parametrize(
    ("line", "added"),
    [
        ("cluster --threshold 0.7", ["new_cluster", "new_center"]),
        ("embed --method pcoa", ["new_pcoa_1", "new_pcoa_2"]),
        ("pick -n 3", ["new_pick"]),
    ],
)
def test_a_prefix_keeps_results_apart_from_metadata(line, added, command, library):
    rows = rows_of(command(f"{line} a.parquet --prefix new_ --columns cluster --device cpu"))
    assert list(rows.columns) == ["id", *added, "cluster"]


def test_cluster_on_coordinates(command, library, ml_device):
    line = "cluster a.parquet --method kmeans --n-clusters 3 --on pcoa --where id>'049' --device"
    rows = rows_of(command(line, ml_device))
    assert (list(rows.columns), rows["id"][0], set(rows["cluster"])) == (
        ["id", "cluster"],
        "050",
        {0, 1, 2},
    )


def test_embed_writes_coordinates_and_a_picture(command, library, device):
    pytest.importorskip("matplotlib", reason="needs Matplotlib")
    line = "embed a.parquet --method pcoa --metric braycurtis --plot a.png --color cluster --device"
    rows = rows_of(command(line, device))
    expected = sigsim.ml.embed(library, "pcoa", metric="dice")
    np.testing.assert_allclose(rows[["pcoa_1", "pcoa_2"]], expected, atol=1e-9)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_pick_lists_the_picks_in_order(command, library, device):
    line = f"pick a.parquet -n 12 --seed 5 --partition-rows 40 --columns cluster --device {device}"
    rows, picks = rows_of(command(line)), sigsim.ml.pick_diverse(library, 12, seed=5)
    assert rows["id"].tolist() == [f"{row:03}" for row in picks]
    assert rows["pick"].tolist() == list(range(12))
    assert rows["cluster"].tolist() == on_host(library.column("cluster"))[picks].tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster a.parquet", "give a threshold"),
        ("cluster a.parquet --threshold 0.5 -o a.parquet", "is also an input"),
        ("cluster a.parquet --threshold 0.5 --columns mw", "has no column 'mw'"),
        ("embed a.parquet --color cluster", "--color goes with --plot"),
        ("embed a.parquet --plot a.gif", "must end in .png, .svg or .pdf"),
        ("embed a.parquet --plot a.png --color mw", "has no column 'mw'"),
        ("pick a.parquet -n 151", "needs at least 151 rows"),
    ],
)
def test_mistakes(line, message, command, library):
    pytest.importorskip("matplotlib", reason="needs Matplotlib")
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert message in err


def test_a_negative_row_is_skipped_when_asked(command):
    Path("n.csv").write_text("id,a,b\nx,1,2\ny,-1,2\nz,1,2\n")
    result = command("cluster n.csv --threshold 0.5 --on-error skip")
    assert rows_of(result)["id"].tolist() == ["x", "z"]
    assert "skipped 1 row" in result[2]
