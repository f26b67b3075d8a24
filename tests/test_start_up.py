"""What a new process imports, and what it does without."""

import subprocess
import sys

import pytest
from numba import njit

from sigsim_kernels.cpu.compiling import kernel

SLOW = {"dask", "numba", "numpy", "pandas", "pyarrow"}
FOR_OTHER_WORK = {"biom", "bokeh", "dask.dataframe", "matplotlib", "openpyxl", "rdkit", "sklearn"}


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("search --help", SLOW | FOR_OTHER_WORK),
        ("search a.csv --queries a.csv --device cpu", FOR_OTHER_WORK),
        ("cluster a.csv --threshold 0.5 --device cpu", FOR_OTHER_WORK - {"dask.dataframe"}),
    ],
    ids=["help", "search", "cluster"],
)
def test_a_command_imports_only_what_it_needs(line, unwanted, tmp_path):
    (tmp_path / "a.csv").write_text("id,oak,ash\nnorth,8,2\neast,6,2\n")
    command = [sys.executable, "-X", "importtime", "-m", "sigsim", *line.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {entry.rpartition("|")[2].strip() for entry in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_help_and_a_star_import_need_no_matplotlib():
    code = "import sys; sys.modules['matplotlib'] = None; from sigsim import *; help('sigsim')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "from_array" in result.stdout, result.stderr


def test_a_kernel_is_compiled_where_it_cannot_be_kept(monkeypatch):
    def add(first, second):
        return first + second

    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    with pytest.raises(RuntimeError, match="cannot cache"):
        njit(add, cache=True)
    assert kernel(add)(1, 2) == 3


def test_a_smiles_without_rdkit_names_the_extra(command, monkeypatch, tmp_path):
    monkeypatch.setattr("sigsim.steps.opening.find_spec", lambda name: None)
    (tmp_path / "a.csv").write_text("id,oak,ash\nnorth,8,2\n")
    status, _, message = command("search a.csv --queries CCO")
    assert status == 2
    assert "'chem'" in message
