import io
import os
import pty
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import reference
from reference import assert_matches_peer, write_fps

COMMAND = [sys.executable, "-m", "sigsim"]
BITS = reference.families_of_bits(np.random.default_rng(0), 30, 20)


@pytest.fixture
def run(command, tmp_path):
    write_fps(tmp_path / "bits.fps", BITS)
    frame = pd.DataFrame({"key": ["007", "07", "NA"], "mass": [1.5, 2.5, 3.5], "a": [1, 2, 3]})
    frame.assign(b=[3, 2, 1], fp=[[1, 3], [2, 2], [3, 1]]).to_parquet("counts.parquet")
    return command


def table(text, **options):
    readers = {"query_id": str, "target_id": str, "score": float}
    return pd.read_csv(io.StringIO(text), converters=readers, keep_default_na=False, **options)


@pytest.mark.parametrize(
    ("library", "queries", "expected"),
    [
        ("lipo_morgan2_1024", "lipo_morgan2_1024", "lipo_bits"),
        ("chemfp_targets", "chemfp_queries", "chemfp"),
        ("chebi_rdmaccs", "chebi_rdmaccs", "chebi"),
    ],
)
def test_search_gives_rdkits_answers(library, queries, expected, molecules, device):
    files = [molecules / f"{library}.fps", "--queries", molecules / f"{queries}.fps"]
    result = subprocess.run([*COMMAND, "search", *files, "--device", device], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    hits = table(result.stdout.decode())
    assert_matches_peer(hits, molecules / "expected" / f"{expected}_tanimoto.csv")


def test_search_options(run, device):
    np.save("query.npy", [1, 3])
    np.save("weights.npy", [2, 1])
    status, out, _ = run(
        "search counts.parquet --queries query.npy --id key --signature a,b --columns mass,fp "
        f"--metric tversky --alpha 1 --beta 0.5 --weights weights.npy -k 1 --device {device}",
        "--where",
        "mass > 2",
    )
    assert status == 0
    assert out == f'query_id,target_id,score,rank,mass,fp\n0,07,{4 / 6},1,2.5,"[2, 2]"\n'


def test_neighbors(run, device):
    status, out, _ = run(
        "neighbors counts.parquet --id key --signature a,b -k 1 --columns mass "
        f"--query-columns mass --metric dice --normalize --device {device}"
    )
    assert status == 0
    assert out.splitlines() == [
        "query_id,target_id,score,rank,mass,query_mass",
        "007,07,0.75,1,2.5,1.5",
        "07,007,0.75,1,1.5,2.5",
        "NA,07,0.75,1,2.5,3.5",
    ]
    assert run("neighbors bits.fps --queries bits.fps")[0] == 2


def test_neighbors_stream_to_parquet_when_they_are_too_many_for_memory(run, device):
    expected = reference.without_self(reference.scores(BITS, BITS), threshold=0)
    with dask.config.set({"sigsim.max-hits": 100}):
        command = f"neighbors bits.fps --threshold 0 --partition-rows 7 --device {device}"
        assert run(f"{command} -o a.parquet") == (0, "", "")
    assert pq.ParquetFile("a.parquet").num_row_groups >= 9
    found = pd.read_parquet("a.parquet")
    for name in ("query_id", "target_id"):
        found[name] = found[name].str[1:].astype(int)
    reference.assert_same(found, expected)


def test_hashed_counts(run, device):
    pd.DataFrame({"h": [np.uint64([2**63, 5]), np.uint64([5])], "n": [[1, 3], [2]]}).to_parquet(
        "hashed.parquet"
    )
    pd.DataFrame({"ids": [[5, 5, 9]]}).to_parquet("q.parquet")
    options = f"--counts n --device {device}"
    _, out, _ = run(f"search hashed.parquet --queries q.parquet {options} --query-counts", "")
    assert table(out)[["target_id", "score"]].values.tolist() == [["1", 2 / 3], ["0", 0.4]]
    _, out, _ = run(f"info hashed.parquet {options}")
    facts = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert facts["width"] == "hashed 64-bit feature ids"
    assert facts["encoding"] == "CSR uint8 with a 512-bit filter"
    assert facts["memory"].endswith(" 98 bytes a row")


def test_dense_queries_against_hashed_counts(run):
    pd.DataFrame({"h": [[0, 2], [1]], "n": [[1, 3], [2]]}).to_parquet("hashed.parquet")
    pd.DataFrame({"fp": [[1, 0, 2]]}).to_parquet("q.parquet")
    _, out, _ = run(
        "search hashed.parquet --counts n --width 3 --queries q.parquet --query-kind dense"
    )
    assert table(out)["score"].tolist() == [0.75, 0]


def test_times_have_one_format_in_every_batch(run, monkeypatch):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 1)
    times = pa.array([0, 1500], pa.timestamp("ms"))
    pq.write_table(pa.table({"fp": [[1], [2]], "at": times}), "times.parquet")
    _, out, _ = run("neighbors times.parquet --columns at")
    assert table(out)["at"].tolist() == ["1970-01-01 00:00:01.500", "1970-01-01 00:00:00.000"]


def test_query_options_override_the_librarys(run):
    pd.DataFrame({"name": ["q"], "bits": [BITS[3]], "other": [[1]]}).to_parquet("q.parquet")
    for options in ("--id name --signature bits", "--query-id name --query-signature bits"):
        _, out, _ = run(f"search bits.fps --queries q.parquet -k 1 {options}")
        assert table(out)[["query_id", "score"]].values.tolist() == [["q", 1]]


def test_output_files_hold_what_standard_output_does(run, tmp_path):
    search = "search counts.parquet --queries counts.parquet --id key"
    expected = table(run(search)[1])
    for name in ("a.csv", "a.tsv", "a.parquet"):
        assert run(f"{search} -o {name}") == (0, "", "")
    reference.assert_same(table((tmp_path / "a.csv").read_text()), expected)
    reference.assert_same(table((tmp_path / "a.tsv").read_text(), sep="\t"), expected)
    reference.assert_same(pd.read_parquet("a.parquet"), expected)


def test_a_result_too_large_for_memory_streams(run):
    search = "search bits.fps --queries bits.fps --threshold 0"
    whole = run(search)
    with dask.config.set({"sigsim.max-hits": 100}):
        assert run(search) == whole
    with dask.config.set({"sigsim.max-hits": 10}):
        assert run(search)[0] == 2


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "+cmd|x", "-5", "-abc", 'a,"b"']
    write_fps(tmp_path / "odd.fps", np.eye(6, dtype=bool), ids)
    _, out, err = run("search odd.fps --queries odd.fps -k 1")
    assert table(out)["target_id"].tolist() == ["'=1+1", "'@SUM(A1)", "'+cmd|x", *ids[3:]]
    assert "6 cells" in err
    _, out, err = run("search odd.fps --queries odd.fps -k 1 --verbatim")
    assert (table(out)["target_id"].tolist(), err) == (ids, "")


def test_a_terminal_gets_a_table_without_the_users_markup(tmp_path):
    path = write_fps(tmp_path / "a.fps", BITS[:1], ["[red]x\x1b[2J"])
    leader, follower = pty.openpty()
    arguments = ["search", path, "--queries", path, "--device", "cpu"]
    subprocess.run([*COMMAND, *arguments], stdout=follower, check=True)
    shown = os.read(leader, 1 << 16).decode()
    os.close(leader), os.close(follower)
    assert "target_id" in shown
    assert "," not in shown
    assert "[red]x\\x1b[2J" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bits.fps --queries counts.parquet", "counts.parquet, row 0: the signatures (width 2)"),
        ("ragged.parquet --queries counts.parquet", "ragged.parquet, row 1: the signature's width"),
        ("nan.npy --queries counts.parquet", "nan.npy, row 1, column 0: the value nan"),
        ("counts.parquet --queries nan.npy", "nan.npy, row 1, column 0: the value nan"),
        ("minus.npz --queries counts.parquet", "minus.npz, row 1, column 1: the value -1"),
        ("counts.parquet --queries counts.parquet --columns mw", "counts.parquet has no column"),
        ("counts.parquet --queries counts.parquet --signature x", "counts.parquet has no column"),
        ("cut.fps --queries bits.fps", "cut.fps, line 32 (row 29): the file is cut off"),
        ("gone.fps --queries bits.fps", "gone.fps does not exist"),
        ("bits.fps --queries bits.fps --id name", "bits.fps has no named columns"),
        ("**x --queries bits.fps", "not a valid glob"),
        ("bits.fps --queries bits.fps --scheduler tcp://127.0.0.1:x", "not an address"),
        ("bits.fps --queries bits.fps -k 0", "k must be"),
        ("bits.fps --queries bits.fps --weights gone.txt", "gone.txt cannot be read"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(arguments, message, run, tmp_path, device):
    pd.DataFrame({"fp": [[1, 2], [1]]}).to_parquet("ragged.parquet")
    np.save("nan.npy", [[1, 2], [np.nan, 1]])
    scipy.sparse.save_npz("minus.npz", scipy.sparse.csr_matrix([[1, 2], [0, -1]]))
    (tmp_path / "cut.fps").write_bytes((tmp_path / "bits.fps").read_bytes()[:-7])
    (tmp_path / "out.csv").write_text("earlier hits")
    before = set(tmp_path.iterdir())
    status, out, err = run(f"search {arguments} -o out.csv --device {device}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (tmp_path / "out.csv").read_text() == "earlier hits"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("output", "message"),
    [("a.xlsx", "must end in"), ("gone/a.csv", "folder"), ("counts.parquet", "also an input")],
)
def test_a_bad_output_is_refused(output, message, run):
    status, _, err = run(f"search counts.parquet --queries counts.parquet -o {output}")
    assert status == 2
    assert message in err


def test_workers_give_the_same_hits_and_report_an_error_once(run, tmp_path, device):
    search = f"search bits.fps --queries bits.fps --partition-rows 7 --device {device}"
    result = subprocess.run([*COMMAND, *search.split(), "--workers", "2"], capture_output=True)
    assert result.stdout.decode() == run(search)[1]
    assert b"dashboard at http://127.0.0.1:" in result.stderr
    with (tmp_path / "bits.fps").open("a") as file:
        file.write("zz\tbad\n")
    result = subprocess.run([*COMMAND, *search.split(), "--workers", "1"], capture_output=True)
    assert result.returncode == 2
    assert result.stderr.count(b"line 33") == 1
    assert b"Traceback" not in result.stderr


def test_weights_may_come_from_a_pipe_and_a_name_may_hold_colons(run):
    reading, writing = os.pipe()
    os.write(writing, b"1 0"), os.close(writing)
    line = "search counts.parquet --queries counts.parquet -k 3 -o a::b.csv"
    assert run(f"{line} --weights /dev/fd/{reading}")[0] == 0
    os.close(reading)
    with open("a::b.csv") as written:
        assert table(written.read())["score"].tolist()[:3] == [1, 1 / 2, 1 / 3]


def test_info(run, device):
    status, out, _ = run(f"info counts.parquet --id key --device {device}")
    facts = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert status == 0
    assert (facts["rows"], facts["width"], facts["encoding"]) == ("3", "2", "dense uint8")
    assert (facts["id"], facts["device"]) == ("key (string)", device)


def test_doctor(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "umap", raising=False)
    status, out, _ = run("doctor")
    facts = dict(line.split(maxsplit=1) for line in out.split("\n\n")[0].splitlines())
    assert status == 0
    assert facts["device"].endswith("a trial search works")
    assert facts["cuml"][0].isdigit() or 'pip install ".[cuda1' in facts["cuml"]
    assert facts["umap"][0].isdigit() or 'pip install ".[umap]"' in facts["umap"]
    assert "umap" not in sys.modules  # whose first import takes minutes


def test_demo_on_molecules(run, device):
    pytest.importorskip("rdkit", reason="needs RDKit")
    status, out, _ = run(f"demo --device {device}")
    assert status == 0
    assert f"on the {device.upper()}" in out
    assert out.count("aspirin") == out.count("caffeine") == 4


def test_demo_on_digits(run, device, monkeypatch):
    monkeypatch.setattr("sigsim.cli.demo.find_spec", lambda name: None)
    status, out, _ = run(f"demo --device {device}")
    rows = [line.split() for line in out.splitlines() if line.startswith("a ")]
    assert (status, len(rows)) == (0, 12)
    assert all(row[1] == row[-1] for row in rows[:8])  # the neighbours show the query's digit


def test_an_id_with_a_carriage_return_stays_in_its_cell(run, tmp_path):
    pd.DataFrame({"id": ["a\rb"], "fp": [[1]]}).to_parquet("cr.parquet")
    run("search cr.parquet --queries cr.parquet -o out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["target_id"].tolist() == ["a\rb"]
