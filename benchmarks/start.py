"""How long a person waits for a small command: with no compiled kernels, and with them cached."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import sigsim
from harness import begin, report, timed_with_first
from molecules import Molecules

ASPIRIN = "CC(=O)Oc1ccccc1C(=O)O"


def commands(molecules: Molecules, rows: int) -> None:
    with TemporaryDirectory() as folder:
        source, path = Path(folder, "molecules.smi"), Path(folder, "molecules.sigs")
        source.write_text("".join(f"{smiles}\n" for smiles in molecules.smiles[: max(100, rows)]))
        library = sigsim.read(source)
        library.write(path)
        expected = library.search(ASPIRIN).to_csv(index=False, columns=["score"]).split()[1]
        lines = {"`sigsim --help`": (["--help"], "search")}
        for device in dict.fromkeys(["cpu", library.device]):
            search = ["search", path, "--queries", ASPIRIN, "--device", device]
            work = f"`sigsim search --device {device}`: a SMILES in {len(library):,} molecules"
            lines[work] = search, expected[:6]
        for number, (work, (arguments, wanted)) in enumerate(lines.items()):
            begin(work)
            cache = str(Path(folder, f"cache-{number}"))
            run = partial(
                subprocess.check_output,
                [sys.executable, "-m", "sigsim", *arguments],
                env=os.environ | {"CUPY_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache},
                text=True,
            )
            output, warm, cold = timed_with_first(run, 3)
            report("Cold", cold, "s")
            report("Warm", warm, "s")
            assert wanted in output


CASES = {"commands": (commands, 5000)}
