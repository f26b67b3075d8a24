"""The workflows and the Python examples in the manual."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest

from manual import ROOT, check_python
from sigsim.runtime.devices import this_machine


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("python", "metrics", "signals", "exploring", "models")),
        pytest.param("docs/kernels.md", marks=pytest.mark.gpu),
    ],
)
def test_the_manuals_examples(page, monkeypatch):
    monkeypatch.setattr("sigsim.search.metrics._registered", {})
    check_python(page)


def test_score_and_join(tmp_path):
    script = ROOT / "workflows" / "score_and_join.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores["image"].tolist() == list(range(1797))
    assert scores["similarity"][0] == 1
    assert scores.groupby("digit")["similarity"].mean().idxmax() == 0


@pytest.mark.parametrize(
    ("name", "pictures", "least_score"), [("molecules", 3, 0.8), ("cluster", 2, 0.85)]
)
def test_the_notebooks(name, pictures, least_score, tmp_path):
    gpu = not this_machine().problem
    needs = ["rdkit", "cuml" if gpu else "umap"] if name == "molecules" else ["cuml"] * gpu
    for module in ("nbclient", "ipykernel", "matplotlib", *needs):
        if find_spec(module) is None:
            pytest.skip(f"needs {module}")
    if name == "molecules":
        pytest.importorskip("rdkit.Chem.Draw", reason="RDKit cannot draw", exc_type=ImportError)
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "workflows" / f"{name}.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum("image/png" in data for data in shown) == pictures
    assert any("sigsim.Signatures" in data.get("text/html", "") for data in shown)
    (scored,) = (cell for cell in notebook.cells if ".score(test" in cell.source)
    assert float(re.findall(r"[\d.]+", scored.outputs[-1].data["text/plain"])[-1]) > least_score
