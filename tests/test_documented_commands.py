"""The command lines in the manual's `sh` blocks."""

import re
import shlex
import shutil
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

import sigsim
from manual import PAGES, ROOT, blocks, check_python
from reference import write_fps
from sigsim.cli.app import app

GUIDE = "docs/getting-started.md"
# Tested elsewhere: they are slow, or need a server.
ONLY_PARSED = re.compile(r"^(demo|doctor|embed)\b|--scheduler|://")
COUNTS = np.random.default_rng(0).integers(0, 5, (24, 8))
TREES = pd.DataFrame(
    COUNTS[:, :3], pd.Index([f"s{row}" for row in range(24)]), ["Abies", "Larix", "Picea"]
)
SAMPLES = pd.DataFrame({"sample-id": TREES.index, "body-site": "gut"})


def command_lines(script):
    lines = re.findall(r"^sigsim (.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def commands_of(page):
    return [words for _, script in blocks(page, "sh") for words in command_lines(script)]


def runnable(lines):
    return [words for words in lines if not ONLY_PARSED.search(" ".join(words))]


def write_molecules(path):
    pytest.importorskip("rdkit", reason="needs RDKit")
    path.parent.mkdir(parents=True, exist_ok=True)
    parts = product(["C", "CC", "CCO"], ["C(=O)O", "N", "Cl"])
    path.write_text("".join(f"{a}c1ccccc1{b} {path.stem}-{a}-{b}\n" for a, b in parts))


def write_library(path):
    counts = np.tile(COUNTS, (21, 1))  # enough rows to pick 500
    metadata = {"name": ["ethanol"] * len(counts), "smiles": ["CCO"] * len(counts)}
    sigsim.from_array(counts, metadata=metadata).write(path)


def write_biom(path):
    biom = pytest.importorskip("biom", reason="needs biom-format")
    path.write_text(biom.Table(TREES.T.to_numpy(), TREES.columns, TREES.index).to_json("a test"))


def write_sketch(path):
    sourmash = pytest.importorskip("sourmash", reason="needs sourmash")
    sketch = sourmash.MinHash(n=0, ksize=31, scaled=10)
    sketch.add_many(range(1, 20))
    with sourmash.save_load.SaveSignaturesToLocation(str(path)) as saved:
        saved.add(sourmash.SourmashSignature(sketch, name=path.stem))


def write_fingerprints(path):
    packed = [row.tobytes() for row in np.packbits(COUNTS > 1, axis=1, bitorder="little")]
    frame = pd.DataFrame({"chembl_id": TREES.index, "fp": packed, "name": "a", "mw": 180.0})
    frame.to_parquet(path)


def write_job(path):
    shutil.copy(ROOT / "workflows" / path.name, path)
    write_molecules(Path("incoming/2026-01-31/delivery.smi"))


def signals(*shape):
    return lambda path: np.save(path, np.random.default_rng(0).normal(size=shape))


# Each is made when a command first names it, unless an earlier command has made it.
INPUTS = {
    "chembl.smi": write_molecules,
    "compounds.sigs": write_library,
    "compounds.smi": write_molecules,
    "dune.csv": TREES.to_csv,
    "feature-table.biom": write_biom,
    "genomes.zip": write_sketch,
    "library.parquet": write_fingerprints,
    "metagenome.sig": write_sketch,
    "new/*.smi": lambda path: write_molecules(path.with_stem("more")),
    "nightly.toml": write_job,
    "otus.tsv": lambda path: TREES.T.to_csv(path, sep="\t"),
    "plots.xlsx": lambda path: TREES.to_excel(path, index_label="plot"),
    "queries.fps": lambda path: write_fps(path, COUNTS[:2] > 1),
    "record.npy": signals(2000),
    "samples.biom": write_biom,
    "samples.tsv": lambda path: SAMPLES.to_csv(path, sep="\t", index=False),
    "templates.npy": signals(2, 256),
    "unfolded.parquet": pd.DataFrame({"hashes": [[7, 9], [9]], "counts": [[1, 2], [3]]}).to_parquet,
    "windows.npy": signals(5, 256),
}


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)])
def test_the_commands_parse(page):
    commands = get_command(app).commands
    for name, *words in commands_of(page):
        commands[name].make_context(name, words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != GUIDE and runnable(commands_of(page))]
)
def test_the_commands_run(page, command):
    for words in runnable(commands_of(page)):
        for before, word in pairwise(words):
            if word in INPUTS and before != "-o" and not Path(word).exists():
                INPUTS[word](Path(word))
        status, _, messages = command("", *words, "--workers", 0)  # a cluster is slow to start
        assert status == 0, f"sigsim {shlex.join(words)}\n{messages}"


def test_getting_started(command):
    """It makes its own files, and a `csv` block is the output of the command before it."""
    output = None
    for language, text in blocks(GUIDE, "sh|csv"):
        if language == "csv":
            assert output == text
            continue
        for name, contents in re.findall(r"cat > (\S+) <<EOF\n(.*?)EOF", text, re.DOTALL):
            Path(name).write_text(contents)
        for words in runnable(command_lines(text)):
            status, output, messages = command("", *words)
            assert status == 0, messages
    check_python(GUIDE)
