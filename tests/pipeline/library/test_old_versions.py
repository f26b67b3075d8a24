"""Libraries that a release wrote. Never write these again: add a folder for a new version."""

import json
import shutil
from pathlib import Path

import fsspec
import pytest

import sigsim
from reference import columns, matrix

VERSION_1 = Path(__file__).parent / "version-1"
FPS = b"#num_bits=12\n#type=RDKit-Morgan radius=1\n0108\t007\nff0f\tb\n"
CSV = ["site,note,depth,Poa,Carex\nNörd,=1+1,1.5,1,3\n", "site,note,Carex,Poa\nSüd,,0,2\n"]
HASHED = [{2**64 - 1: 70_000, 5: 1}, {}]


def opened(name, device):
    return sigsim.read(VERSION_1 / f"{name}.sigs", device=device)


def test_bits(device):
    table = opened("bits", device)
    assert matrix(table) == [[1, *[0] * 10, 1], [1] * 12]
    assert columns(table) == {"id": ["007", "b"], "batch": [1, 1]}
    assert "RDKit-Morgan radius=1 fpSize=12" in repr(table)


def test_named_proportions_in_two_batches(device):
    table = opened("dense", device)
    assert (table.features, matrix(table)) == (["Poa", "Carex"], [[0.25, 0.75], [1, 0]])
    assert columns(table) == {
        **{"site": ["Nörd", "Süd"], "note": ["=1+1", None]},
        **{"depth": [1.5, None], "batch": [1, 2]},
    }
    assert list(table.search([10, 30], k=1)["score"]) == [1]


def test_hashed_counts_without_ids(device):
    hits = opened("hashed", device).search({2**64 - 1: 70_000})
    assert (list(hits["target_id"]), list(hits["score"])) == ([0, 1], [70_000 / 70_001, 0])


def test_sketches_of_two_scales(device):
    table = opened("sketches", device)
    assert columns(table)["scaled"] == [1, 2]
    assert "sourmash DNA seed=42, ksize 21, scaled 1, 2" in repr(table)
    assert list(table.neighbors()["score"]) == [0.5, 0.5]


def test_what_is_written_today_has_the_keys_of_version_1(tmp_path):
    """The keys come from the fields of classes, and a release refuses one that it does not know."""

    def keys(value):
        if isinstance(value, dict):
            return {key: keys(each) for key, each in value.items()}
        return keys(value[0]) if isinstance(value, list) and value else None

    sigsim.from_array(HASHED).write(tmp_path / "hashed.sigs")
    old, new = (
        json.loads((folder / "hashed.sigs" / "_manifest.json").read_text())
        for folder in (VERSION_1, tmp_path)
    )
    assert (new["version"], keys(new)) == (1, keys(old))


@pytest.mark.filterwarnings("ignore:the rows of the array are in the library")
def test_they_know_their_sources_and_still_grow(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    fsspec.filesystem("memory").pipe({"/old/a.fps": FPS, "/old/a.csv": CSV[0].encode()})
    for name, known, new in (
        ("bits", sigsim.read("memory://old/a.fps"), sigsim.from_array([[0] * 12], ["c"])),
        (
            "dense",
            sigsim.read("memory://old/a.csv", id="site", signature=["Carex", "Poa"]),
            sigsim.from_array([[1, 1]], ["c"]),
        ),
        ("hashed", sigsim.from_array(HASHED), sigsim.from_array([{1: 1}])),
    ):
        for table in (known, new):
            table.write(tmp_path / f"{name}.sigs", append=True)
        ids = next(iter(columns(sigsim.read(tmp_path / f"{name}.sigs")).values()))
        assert ids[2:] == [2 if name == "hashed" else "c"]
