"""The architecture page's changes, made to a copy of the source."""

import os
import re
import shutil
import subprocess
import sys

from manual import ROOT, blocks
from sigsim.runtime.devices import this_machine

PAGE = "docs/architecture.md"
CHECK = f"from manual import check_python; check_python({PAGE!r})"
CHECK_ON_GPU = f"""
from unittest.mock import patch
from sigsim_kernels.cuda import launch

with patch.object(launch, "_compiled", wraps=launch._compiled) as compiled:
    {CHECK}
assert "short_bits" in [call.args[0].name for call in compiled.call_args_list]
"""


def apply(diff, folder):
    for name, hunks in re.findall(r"^--- (\S+)\n(.*?)(?=^--- |\Z)", diff, re.DOTALL | re.MULTILINE):
        path = folder / name
        text = path.read_text() if path.exists() else ""
        for hunk in hunks.split("@@\n"):
            before, after = (
                "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != other)
                for other in "+-"
            )
            assert text.count(before) == 1, f"{PAGE} no longer fits {name}"
            text = text.replace(before, after)
        path.write_text(text)


def test_adding_a_metric_a_reader_and_a_kernel(tmp_path):
    packages = ["kernels", "pipeline"]
    for name in packages:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for _, diff in blocks(PAGE, "diff"):
        apply(diff, tmp_path)
    paths = [*(tmp_path / name for name in packages), ROOT / "tests", os.getenv("PYTHONPATH", "")]
    subprocess.run(
        [sys.executable, "-c", CHECK if this_machine().problem else CHECK_ON_GPU],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        check=True,
    )
