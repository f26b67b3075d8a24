"""Hits from one command, for each field's own files."""

import csv
import io
import os
import subprocess
import sys

import pandas as pd
import pytest

import sigsim
from reference import assert_matches_peer

pytestmark = pytest.mark.filterwarnings("default")


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"query_id": str, "target_id": str})


def test_a_chemists_csv(command, molecules, rdkit, device):
    line = f"neighbors --id num --fingerprint morgan-counts --width 1024 --device {device}"
    status, out, err = command(line, molecules / "BBBP.csv")
    assert (status, out) == (2, "")
    assert "BBBP.csv, line 61 (row 59): RDKit cannot parse" in err.splitlines()[-1]
    build = line.replace("neighbors", "build -o a.sigs --on-error skip")
    status, out, err = command(build, molecules / "BBBP.csv")
    assert (status, err.count("warning: skipped"), "skipped 11 rows" in err) == (0, 11, True)
    status, out, _ = command("search a.sigs --on-error skip --queries", molecules / "BBBP.csv")
    assert_matches_peer(table(out), molecules / "expected" / "bbbp_counts_tanimoto.csv")


def test_queries_inherit_the_fingerprint(command, tmp_path, rdkit):
    (tmp_path / "a.csv").write_text("key,s\nphenol,c1ccccc1O\nsalt,[Na+].[Cl-]\n")
    (tmp_path / "q.smi").write_text("Oc1ccccc1 mine\n")
    (tmp_path / "q.tsv").write_text("key\tother\nmine\tOc1ccccc1\n")
    search = "search a.csv --id key --smiles s --fingerprint rdkit-counts -k 1"
    for queries, hit in (
        ("--queries q.smi", "mine,phenol"),
        ("--queries q.tsv --query-smiles other", "mine,phenol"),
        ("--queries [Cl-].[Na+] --fingerprint morgan", "[Cl-].[Na+],salt"),
        ("--query-smiles Oc1ccccc1", "Oc1ccccc1,phenol"),
    ):
        assert command(f"{search} {queries}")[:2] == (
            0,
            f"query_id,target_id,score,rank\n{hit},1.0,1\n",
        )
    for queries, message in (
        ("--queries C1CC", "C1CC does not exist; nor is it a molecule"),
        ("--queries none.smi", "none.smi does not exist"),
        ("", "give the queries"),
    ):
        status, _, err = command(f"{search} {queries}")
        assert (status, message in err) == (2, True)


def test_a_microbiologists_table(command, microbiome, biom):
    files = [microbiome / "feature-table.biom", "--metadata", microbiome / "sample-metadata.tsv"]
    queries = ["--queries", microbiome / "feature-table.tsv", "--where", "BodySite = 'gut'"]
    status, out, err = command("search -k 1 --columns BodySite", *files, *queries)
    assert (status, err.count("34 rows x 759 features"), "on '#SampleID'" in err) == (0, 2, True)
    assert (len(table(out)), set(table(out)["BodySite"])) == (34, {"gut"})


def test_a_genomicists_query_takes_the_librarys_ksize(command, sketches, sourmash):
    ocean = sketches / "TARA_MED_MAG_00029.fa.sig"
    status, _, err = command("info", ocean)
    assert (status, "--ksize" in err) == (2, True)
    assert command("build -o a.sigs --ksize 31", sketches / "gtdb-tax-grep.sigs.zip", ocean)[0] == 0
    assert "scaled       1000, 2000" in command("info a.sigs")[1]
    assert list(table(command("search a.sigs -k 1 --queries", ocean)[1])["score"]) == [1]


def test_a_library_grows_night_by_night(command, tmp_path):
    (tmp_path / "1.csv").write_text("plot,note,depth,a,b\n1,dry,30,1,2\n")
    assert "unclear which columns" in command("build 1.csv -o a.sigs")[2]
    assert command("build 1.csv -o a.sigs --id plot --signature a:b")[0] == 0
    assert command("build 1.csv -o a.sigs")[0] == 2
    (tmp_path / "2.csv").write_text("plot,note,depth,b,a\n02,5,40,3,4\n")
    for message in ("wrote 1 row as batch 2", "a.sigs is unchanged"):
        status, _, err = command("build 1.csv 2.csv -o a.sigs --append")
        assert (status, message in err) == (0, True)
    _, out, _ = command("search a.sigs --queries 1.csv --columns note --where batch=2")
    assert out.splitlines()[1:] == [f"1,02,{3 / 7},1,5"]
    last_batch = command("info a.sigs")[1].splitlines()[-1]
    assert "1 row from '" in last_batch
    assert last_batch.endswith("2.csv'")
    assert "inside a library" in command("neighbors a.sigs -o a.sigs/hits.parquet")[2]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_text_stays_text(suffix, command, tmp_path):
    texts = ['a "b",\tc', "two\r\nlines", "[bold]\x1b[2J\u202e", "=1+1", "@SUM(A1)"]
    with (tmp_path / "a.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("id", "note", "\x1b[31ma"), *((t, t, 1) for t in texts)])
    for option, mark in (("--verbatim", ""), ("", "'")):
        line = f"neighbors a.csv -k 1 --query-columns note -o out.{suffix} {option} --signature"
        status, _, err = command(line, "\x1b[31ma")
        with (tmp_path / f"out.{suffix}").open(newline="") as stream:
            rows = list(csv.DictReader(stream, delimiter="," if suffix == "csv" else "\t"))
        expected = texts[:3] + [mark + text for text in texts[3:]]
        assert [row["query_id"] for row in rows] == [row["query_note"] for row in rows] == expected
        assert (status, "\x1b" in err) == (0, False)


def test_a_locale_without_the_letters(tmp_path):
    (tmp_path / "a.csv").write_bytes("id,Süd\nx,1\n".encode())
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    line = [sys.executable, "-m", "sigsim", "info", tmp_path / "a.csv", "--device", "cpu"]
    assert (
        rb"S\xfcd" in subprocess.run(line, env=ascii_only, capture_output=True, check=True).stdout
    )


def test_a_new_process_reads_a_library_in_several_threads(tmp_path, device):
    """There, cuDF is first imported by the tasks."""
    rows = [[n, 1] for n in range(6)]
    for row in rows:
        sigsim.from_array([row], device="cpu").write(tmp_path / "a.sigs", append=True)
    line = [
        "neighbors",
        tmp_path / "a.sigs",
        "-k",
        "1",
        "--partition-rows",
        "1",
        "--device",
        device,
    ]
    result = subprocess.run([sys.executable, "-m", "sigsim", *line], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "".join(table(result.stdout)["target_id"]) == "123454"


def test_metadata_has_its_own_encoding_and_decimal_mark(command, tmp_path):
    (tmp_path / "a.csv").write_text("id,a,b\nx,1,2\ny,2,1\n")
    (tmp_path / "m.tsv").write_bytes(
        "id\tcity\tmw\nx\t東京\t1,202\ny\t大阪\t2,500\n".encode("cp932")
    )
    options = "--columns city,mw --metadata-encoding cp932 --metadata-decimal ,"
    status, out, _ = command(f"neighbors a.csv --metadata m.tsv {options}")
    assert (status, out.splitlines()[1]) == (0, "x,y,0.5,1,大阪,2.5")
    status, _, err = command(f"neighbors a.csv {options}")
    assert (status, "goes with --metadata FILE" in err) == (2, True)
