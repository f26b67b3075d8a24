"""The workflows and the Python examples in the manual."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("python", "metrics", "signals", "models")),
        pytest.param("docs/kernels.md", marks=pytest.mark.gpu),
    ],
)
def test_the_manuals_examples(page, monkeypatch):
    monkeypatch.setattr("sigsim.search.metrics._registered", {})
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert result.attempted
    assert not result.failed


def test_score_and_join(tmp_path):
    script = ROOT / "workflows" / "score_and_join.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    scores = pd.read_parquet(tmp_path / "scores")
    assert scores["image"].tolist() == list(range(1797))
    assert scores["similarity"][0] == 1
    assert scores.groupby("digit")["similarity"].mean().idxmax() == 0
