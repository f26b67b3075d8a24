"""What goes into a library comes back, and appends add each source once."""

import datetime
import decimal
import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import reference
import sigsim
from reference import assert_same, columns, matrix, on_host
from sigsim.inputs import options
from sigsim.inputs.readers import library as reader
from sigsim.library import parts

RNG = np.random.default_rng(0)
COUNTS = reference.families_of_counts(RNG, 40, 21)
GIVEN = {
    "bits": (COUNTS > 2, {}),
    "packed": (np.packbits(COUNTS > 2, axis=1, bitorder="little"), {"kind": "packed", "width": 21}),
    "bytes": (COUNTS.astype(np.uint8), {}),
    "large": (COUNTS.astype(np.uint64) << 40, {}),
    "halves": (COUNTS.astype(np.float16) / 4, {}),
    "floats": (COUNTS / 7, {}),
    "sparse": (scipy.sparse.csr_matrix(COUNTS), {}),
    "hashed": (reference.as_dicts(COUNTS, RNG.integers(0, 2**64, 21, np.uint64)), {}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.sigs"


def manifest(path):
    return json.loads((path / "_manifest.json").read_text())


def contents(path):
    return {each.name: each.read_bytes() for each in path.iterdir() if each.is_file()}


@pytest.mark.parametrize("form", GIVEN)
def test_every_form_gives_the_same_hits_once_stored(form, path, device, monkeypatch):
    monkeypatch.setattr(parts, "ROW_GROUP_ROWS", 7)
    monkeypatch.setattr(parts, "SEGMENT_BYTES", 500)
    rows, how = GIVEN[form]
    table = sigsim.from_array(
        rows, metadata={"n": range(40)}, device=device, partition_rows=9, **how
    )
    table.where("n < 15").write(path, append=True)
    table.where("n >= 15").persist().write(path, append=True)
    expected = table.search(rows[:5], columns="n", rows=True)
    expected["target_id"] += 40 * (expected["n"] >= 15)  # positions go on from the first source's
    for partition_rows in (None, 4):
        stored = sigsim.read(path, device=device, partition_rows=partition_rows)
        assert_same(stored.search(rows[:5], columns="n", rows=True), expected)
        assert columns(stored.where("batch = 2"))["n"] == list(range(15, 40))


def test_metadata_of_every_type_comes_back(path, tmp_path):
    day = datetime.datetime(2026, 1, 31)
    given = {
        "id": pa.array([2**63 + 1, 7], pa.uint64()),
        "signature": ["=1+1\n\0", None],
        "a.b": [2**62 + 1, None],
        "when": pa.array([day, None], pa.timestamp("s", "Europe/Paris")),
        "day": [day.date(), None],
        "span": [datetime.timedelta(3), None],
        "money": [decimal.Decimal("1.10"), None],
        "tags": [["x", None], []],
        "pair": [{"x": 1.5, "y": "z"}, None],
        "map": pa.array([[("x", 1)], None], pa.map_(pa.string(), pa.int8())),
        "raw": [b"\xff", b""],
        "flag": [True, None],
        "nothing": [None, None],
    }
    pq.write_table(pa.table(given | {"fp": [[1], [2]]}), tmp_path / "a.parquet")
    table = sigsim.read(tmp_path / "a.parquet", signature="fp", device="cpu")
    table.write(path)
    found = sigsim.read(path, device="cpu").neighbors(columns=table.columns)
    assert_same(found, table.neighbors(columns=table.columns))


def three_batches(path, form):
    rows, how = GIVEN[form]
    for batch, metadata in enumerate([{"x": [1, 2]}, {"x": [0.5, 3]}, {"name": ["a", None]}]):
        part = rows[2 * batch : 2 * batch + 2]
        sigsim.from_array(part, [f"{batch}a", f"{batch}b"], metadata, **how).write(
            path, append=True
        )


@pytest.mark.parametrize("form", ["bits", "floats", "hashed"])
def test_pandas_and_duckdb_read_the_folder(form, path):
    duckdb = pytest.importorskip("duckdb", reason="needs DuckDB")
    three_batches(path, form)
    for frame in (pd.read_parquet(path), duckdb.read_parquet(f"{path}/*.parquet").df()):
        assert list(frame["id"]) == ["0a", "0b", "1a", "1b", "2a", "2b"]
        assert list(frame["x"][:4]) == [1, 2, 0.5, 3]
        assert (list(frame["batch"]), frame["name"][4]) == ([1, 1, 2, 2, 3, 3], "a")
    if form == "bits":
        assert bytes(frame["signature"][5]) == GIVEN["packed"][0][5].tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["bits", "floats", "hashed"])
def test_cudf_reads_the_folder(form, path, cudf):
    import dask_cudf

    three_batches(path, form)
    expected = pd.read_parquet(path)
    for frame in (cudf.read_parquet(str(path)), dask_cudf.read_parquet(str(path))):
        frame = on_host(frame)
        assert list(frame["id"]) == list(expected["id"])
        assert list(map(list, frame["signature"])) == list(map(list, expected["signature"]))


def test_small_partitions_are_merged_and_large_ones_split(path, monkeypatch):
    for module in (options, reader):
        monkeypatch.setattr(module, "PARTITION_BYTES", 16 * 21 * 8)
    for partition_rows in (2, 40):
        sigsim.from_array(COUNTS / 7, partition_rows=partition_rows).write(path, overwrite=True)
        assert len(manifest(path)["parts"]) == len(list(path.glob("*.parquet"))) == 3
        assert matrix(sigsim.read(path)) == (COUNTS / 7).tolist()


def test_an_empty_library_can_grow(path, device):
    sigsim.from_array(np.empty((0, 3)), device=device).write(path)
    assert sigsim.read(path, device=device).search([1, 1, 1]).empty
    sigsim.from_array([[1.0, 2, 3]], device=device).write(path, append=True)
    assert columns(sigsim.read(path, device=device))["id"] == [0]


def test_a_source_that_is_there_already_adds_nothing(path, tmp_path, read):
    first = "id,a,b\nx,1,2\ny,3,4\n"
    read(first, "1.csv").write(path)
    before = contents(path)
    shutil.copy(tmp_path / "1.csv", tmp_path / "copy.csv")
    frame = pd.read_csv(tmp_path / "1.csv")
    for again in (
        sigsim.read(tmp_path / "1.csv"),
        sigsim.read(tmp_path / "copy.csv").persist(),
        read(first.replace(",", ";"), "resaved.csv"),
        sigsim.from_frame(frame, signature=["a", "b"], partition_rows=1),
    ):
        again.write(path, append=True)
        assert contents(path) == before
    (tmp_path / "2.csv").write_text("id,a,b\nz,5,6\n")
    for given in ([tmp_path / "?.csv", tmp_path / "2.csv"], tmp_path / "?.csv", path):
        sigsim.read(given).write(path, append=True)
        assert columns(sigsim.read(path)) == {"id": list("xyz"), "batch": [1, 1, 2]}
    (tmp_path / "3.csv").write_text("id,c,b,a\nw,1,0.5,0\n")
    with pytest.warns(UserWarning, match="features"):
        sigsim.read([tmp_path / "3.csv", tmp_path / "resaved.csv"]).write(path, append=True)
    assert matrix(sigsim.read(path)) == [[1, 2, 0], [3, 4, 0], [5, 6, 0], [0, 0.5, 1]]


@pytest.mark.parametrize("dtype", [bool, int])
def test_without_ids_the_order_of_the_rows_tells_sources_apart(dtype, path):
    rows = np.eye(2, dtype=dtype)
    for given in (rows, rows[::-1]):
        sigsim.from_array(given).write(path, append=True)
    with pytest.warns(UserWarning, match="in the library already"):
        sigsim.from_array(rows[::-1], partition_rows=1).write(path, append=True)
    assert columns(sigsim.read(path))["id"] == [0, 1, 2, 3]


def test_the_first_rows_that_state_the_space_settle_it(path, read):
    sigsim.from_array([[1, 2]], ["x"], {"lot": [1]}).write(path)
    with pytest.warns(UserWarning, match="takes on the names and fingerprint"):
        read("id,a,b\ny,3,4\n", fingerprint="morgan-counts").write(path, append=True)
    read("id,b,a,Lot\nz,6,5,NA\n", "b.csv", signature="b:a").write(path, append=True)
    stored = sigsim.read(path)
    assert (matrix(stored), stored.columns) == ([[1, 2], [3, 4], [5, 6]], ["lot", "batch"])
    with pytest.raises(sigsim.InputError, match="do not match"):
        sigsim.from_array([[1, 1]], ["w"], fingerprint="rdkit").write(path, append=True)


def test_sources_that_differ_at_all_are_added(path):
    for count, (rows, ids, note) in enumerate(
        [
            ([[1, 2], [3, 4]], ["a", "b"], ["", ""]),
            ([[2, 1], [3, 4]], ["a", "b"], ["", ""]),
            ([[1, 2], [3, 4]], ["b", "a"], ["", ""]),
            ([[1, 2], [3, 4]], ["a", "b"], ["", None]),
            ([[1, 2], [3, 4]], ["a", "b\0"], ["", ""]),
        ],
        start=1,
    ):
        sigsim.from_array(rows, ids, {"note": note}).write(path, append=True)
        assert len(sigsim.read(path)) == 2 * count


def test_a_file_that_changed_is_another_source(path, read):
    held = read("id,a\nx,1\n").persist()
    changed = read("id,a\ny,22\n")
    held.write(path)
    with pytest.warns(UserWarning, match="was appended before"):
        changed.write(path, append=True)
    assert columns(sigsim.read(path))["id"] == list("xy")


def test_one_filter_on_other_metadata_is_another_source(path, read):
    def append(picks):
        table = read("id,a\nx,1\ny,2\n").with_metadata(pd.DataFrame({"pick": picks}))
        table.where("pick").write(path, append=True)

    append([1, 0])
    with pytest.warns(UserWarning, match="was appended before"):
        append([0, 1])
    append([0, 1])
    assert columns(sigsim.read(path))["id"] == list("xy")


@pytest.mark.filterwarnings("ignore:a library numbers its appends")
def test_a_library_that_has_grown_is_not_added_again_unsaid(path, tmp_path):
    sigsim.from_array([[1]], ["x"]).write(other := tmp_path / "b.sigs")
    sigsim.read(other).write(path)
    sigsim.from_array([[2]], ["y"]).write(other, append=True)
    with pytest.warns(UserWarning, match="was appended before"):
        sigsim.read(other).write(path, append=True)


@pytest.mark.parametrize("transpose", [False, True])
def test_appended_features_are_aligned_by_name(transpose, path, read, device):
    texts = ["id,a,b\nx,1,2\n", "id,c,a\ny,3,0.5\n"]
    texts = ["id,x\na,1\nb,2\n", "id,y\nc,3\na,0.5\n"] if transpose else texts
    read(texts[0], transpose=transpose, device=device).write(path)
    with pytest.warns(UserWarning, match="gains the features 'c'|lacks 1 of the features"):
        read(texts[1], "b.csv", transpose=transpose, device=device).write(path, append=True)
    stored = sigsim.read(path, device=device)
    assert (stored.features, matrix(stored)) == (list("abc"), [[1, 2, 0], [0.5, 0, 3]])


def test_appended_rows_inherit(path, read, rdkit):
    how = {"fingerprint": "morgan-counts", "radius": 1, "width": 64}
    read("key,smiles,lot\nx,CCO,A1\n", id="key", **how).normalize().write(path)
    read("key,smiles,lot\n007,CCCCN,1.50\n", "b.csv").write(path, append=True)
    hits = sigsim.read(path).search("CCCCN", k=1, columns=["lot", "batch"])
    assert hits.iloc[0].tolist() == ["CCCCN", "007", 1, 1, "1.50", 2]


def test_a_column_named_like_the_batch_stays_one_column(path, read):
    for text in ("id,Batch,a\nx,B7,1\n", "id,Batch,a\ny,8,1\n"):
        read(text, f"{len(text)}.csv", signature="a").write(path, append=True)
    assert columns(sigsim.read(path)) == {"id": ["x", "y"], "Batch": ["B7", "8"], "batch": [1, 2]}


def test_a_users_own_batch_is_kept(path):
    with pytest.warns(UserWarning, match="is stored as 'source_batch'"):
        sigsim.from_array([[1]], metadata={"batch": ["B7"]}).write(path)
    assert columns(sigsim.read(path)) == {"id": [0], "source_batch": ["B7"], "batch": [1]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[True] * 3]}, r"\(width 3\) do not match .*width 2"),
        ({"x": [[1, 2]]}, "values other than 0 and 1, but the library holds bits"),
        ({"x": [[1, np.nan]]}, "row 0, column 1: the value nan"),
        ({"radius": 3}, "radius=3.*radius=2"),
        ({"ids": None}, "has ids, but the array has only positions"),
        ({"ids": [7]}, "column 'id' of the array holds int64, but .* has string"),
        ({"metadata": {"n": ["x"]}}, "column 'n' of the array holds string"),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(change, message, path):
    usual = {"x": [[True, False]], "ids": ["a"], "metadata": {"n": [1]}}
    sigsim.from_array(**usual, fingerprint="morgan").write(path)
    before = contents(path)
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.from_array(**usual | change).write(path, append=True)
    assert (contents(path), len(list(path.iterdir()))) == (before, len(before))


def test_nothing_is_replaced_unasked(path, tmp_path):
    table = sigsim.from_array([[1]])
    table.write(path)
    (other := tmp_path / "other.sigs").mkdir()
    (other / "thesis.txt").write_text("mine")
    (tmp_path / "file.sigs").write_text("mine")
    for target, how, message in (
        (path, {}, "exists; append to it, or overwrite it"),
        (path, {"append": True, "overwrite": True}, "not both"),
        (path, {"overwrite": "no"}, "overwrite must be True or False"),
        (other, {"overwrite": True}, "holds 'thesis.txt', so it is left alone"),
        (tmp_path / "file.sigs", {"overwrite": True}, "is a file"),
        (tmp_path / "a.parquet", {}, r"ends in \.sigs"),
        (tmp_path / "none" / "a.sigs", {}, "does not exist"),
        ("memory://a.sigs", {}, "local or mounted folder"),
    ):
        with pytest.raises(sigsim.InputError, match=message):
            table.write(target, **how)
    assert contents(other) == {"thesis.txt": b"mine"}
