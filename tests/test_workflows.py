"""The jobs in workflows/, and the schedulers' files that call them."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import sigsim
from reference import columns

WORKFLOWS = Path(__file__).resolve().parents[1] / "workflows"


@pytest.fixture(autouse=True)
def jobs(tmp_path):
    for job in WORKFLOWS.glob("*.toml"):
        shutil.copy(job, tmp_path)


def test_the_crontabs_nightly_line_appends_and_screens(rdkit, command, tmp_path):
    days = {
        "2026-01-01": "CCO a\nc1ccccc1O b\nCCCCN c\n",
        str(date.today()): "OCC d\nC(C e\nCCS f\n",
    }
    for day, text in days.items():
        (tmp_path / "incoming" / day).mkdir(parents=True)
        (tmp_path / "incoming" / day / "new.smi").write_text(text)
    assert command("run nightly.toml --set date=2026-01-01 --workers 0")[0] == 0

    (entry,) = (
        line for line in (WORKFLOWS / "crontab").read_text().split("\n") if "nightly" in line
    )
    line = entry.split(maxsplit=5)[5].replace(r"\%", "%")
    (program := tmp_path / "sigsim").write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -m sigsim "$@"'
    )
    program.chmod(0o755)
    settings = os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin", "JOBS": str(tmp_path)}
    mail = subprocess.run(line, shell=True, env=settings, cwd="/", capture_output=True, text=True)
    assert mail.stdout + mail.stderr == ""
    assert "dashboard at http://127.0.0.1:" in (tmp_path / "sigsim.log").read_text()
    today = list(days)[1]
    hits = pd.read_parquet(f"hits/{today}.parquet")
    assert hits.values.tolist() == [["d", "a", 1.0, 1, 1]]
    assert list(pd.read_csv(f"reports/{today}-rejected.csv")["id"]) == ["e"]

    shutil.rmtree(tmp_path / "incoming")
    mail = subprocess.run(line, shell=True, env=settings, capture_output=True, text=True)
    assert f"error: step 'append': incoming/{today} does not exist" in mail.stdout


def test_deduplicate(command, digits, device):
    images = digits[0][:200]
    order = np.random.default_rng(0).integers(0, 200, 500)
    own = {"cluster": order % 7, "center": order % 3}  # named as the results of `cluster` are
    sigsim.from_array(images[order], order // 2, own, device="cpu").write("compounds.sigs")
    assert command(f"run deduplicate.toml --workers 0 --device {device}")[0] == 0
    unique = sigsim.read("unique.sigs", device="cpu")
    firsts = pd.unique(order)
    assert columns(unique)["id"] == list(firsts // 2)
    assert columns(unique)["center"] == list(firsts % 3)
    assert unique.columns == [*own, "source_batch", "batch"]  # none to clash with a later job's
    np.testing.assert_array_equal(unique.to_dask_array(), images[firsts])


def test_map_goes_from_parquet_to_clusters_and_a_picture(command, digits, ml_device, tmp_path):
    pytest.importorskip("matplotlib", reason="needs Matplotlib")
    images, labels = digits
    (tmp_path / "table").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(images)), 4)):
        part = pd.DataFrame({"id": rows, "fp": list(images[rows]), "cluster": "their own"})
        part.to_parquet(f"table/{number}.parquet")
    method = "umap" if ml_device == "gpu" else "pcoa"  # umap-learn takes long to compile
    options = f"--set input=table --set method={method} --device {ml_device} --dashboard-address 0"
    status, _, log = command(f"run map.toml {options}")
    assert (status, "already" in log) == (0, False), log  # no column is taken for another
    points = pd.read_parquet("map/points.parquet")
    assert list(points.columns) == ["id", f"{method}_1", f"{method}_2", "map_cluster"]
    assert adjusted_rand_score(labels, points["map_cluster"]) > 0.4
    assert (tmp_path / "map" / "map.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads((tmp_path / "reports" / "map.json").read_text())
    assert (report["device"], report["steps"][0]["clusters"]) == (ml_device, 10)
    assert ml_device == "cpu" or {"cudf", "cuml", "dask_cuda"} <= set(report["versions"])
