import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import reference
import sigsim
from reference import assert_same, on_host

BITS = reference.families_of_bits(np.random.default_rng(0), 50, 128)
OCTETS = np.packbits(BITS, axis=1, bitorder="little")
BYTES = [row.tobytes() for row in OCTETS]
COLUMNS = {
    "fixed bytes": (pa.array(BYTES, pa.binary(16)), None),
    "bytes": (pa.array(BYTES), None),
    "large bytes": (pa.array(BYTES, pa.large_binary()), None),
    "words": (pa.array(list(OCTETS.view(np.uint64))), "packed"),
    "signed words": (pa.array(list(OCTETS.view(np.int32))), "packed"),
    "booleans": (pa.array(list(BITS)), None),
    "uint8": (pa.array(list(BITS.astype(np.uint8))), None),
    "large list": (pa.array(list(BITS * 1.0), pa.large_list(pa.float64())), None),
    "fixed list": (pa.array(list(BITS * 1), pa.list_(pa.int64(), 128)), None),
}


def write(path, row_group_size=None, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize(("row_group_size", "partition_rows"), [(50, None), (7, 15), (30, 8)])
def test_every_kind_of_column(name, row_group_size, partition_rows, tmp_path, device):
    column, kind = COLUMNS[name]
    path = write(tmp_path / "a.parquet", row_group_size, fp=column, n=np.arange(50) * 2)
    library = sigsim.read(path, kind=kind, device=device, partition_rows=partition_rows)
    expected = reference.hits(reference.scores(BITS, BITS[:4]), k=50)
    found = library.search(BITS[:4], k=50, columns="n")
    assert_same(found, expected.assign(n=2 * expected["target_id"]))


def test_many_columns(tmp_path, device):
    path = write(tmp_path / "a.parquet", a=[1, 2], key=["x", "y"], b=[0.5, 0], c=[True, False])
    library = sigsim.read(path, signature=["b", "a", "c"], id="key", device=device)
    assert on_host(library.to_dask_array()).tolist() == [[0.5, 1, 1], [0, 2, 0]]
    assert library.search([0, 2, 0], k=1)["target_id"].tolist() == ["y"]


def test_files_are_read_in_natural_order_and_may_add_columns(tmp_path, device):
    write(tmp_path / "part.10.parquet", fp=[[3, 0]], n=pa.array([2**40]), late=["x"])
    write(tmp_path / "part.2.parquet", fp=[[1, 0], [2, 0]], n=pa.array([1, 2], pa.int8()))
    write(tmp_path / "_temporary" / "part.0.parquet", fp=[[9, 9]])
    (tmp_path / "README").write_text("not data")
    for path in (tmp_path, tmp_path / "part.*.parquet", f"file://{tmp_path}"):
        hits = sigsim.read(path, device=device).search([3, 0], columns=["n", "late"])
        assert hits["target_id"].tolist() == [2, 1, 0]
        assert hits["n"].tolist() == [2**40, 2, 1]
        assert hits["late"].isna().tolist() == [False, True, True]


def test_a_url(device):
    pd.DataFrame({"fp": [[1, 2], [2, 2]]}, index=[5, 3]).to_parquet("memory://sigsim/a.parquet")
    library = sigsim.read("memory://sigsim/*.parquet", device=device)
    assert library.columns == []
    assert library.search([2, 2])["score"].tolist() == [1, 0.75]


def test_an_empty_file(tmp_path, device):
    path = write(tmp_path / "a.parquet", fp=pa.array([], pa.list_(pa.int32())))
    assert sigsim.read(path, width=3, device=device).search([1, 2, 3]).empty
    with pytest.raises(sigsim.InputError, match="width must be given"):
        sigsim.read(path)
    write(tmp_path / "b.parquet", fp=[[1, 2, 3]])
    assert sigsim.read(tmp_path, device=device).search([1, 2, 3])["target_id"].tolist() == [0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1.0], [1.0, 2, 3]], "row 5: the signature's width is 1 values, not 2"),
        ([None], "row 5: the signature is null"),
        ([[1.0, None]], "row 5, column 1: the value is missing"),
        ([[np.nan, 1]], "row 5, column 0: the value nan is not finite"),
        ([[1, -np.inf]], "row 5, column 1: the value -inf is not finite"),
        ([[1, -3.0]], "row 5, column 1: the value -3.0 is negative"),
    ],
)
def test_a_bad_row_is_named(bad, message, tmp_path, device):
    write(tmp_path / "a.parquet", fp=[[1.0, 2]] * 3)
    write(tmp_path / "b.parquet", 2, fp=[[1.0, 2]] * 5 + bad)
    with pytest.raises(sigsim.InputError, match=rf"b\.parquet, {message}"):
        sigsim.read(tmp_path, device=device, partition_rows=4).search([1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name the signature column.*'fp', 'words'"),
        ({"signature": "fpp"}, "no column 'fpp' .did you mean 'fp'"),
        ({"signature": "fp", "id": "key"}, "no column 'key'"),
        ({"signature": "words"}, "set kind to 'packed', 'dense' or 'hashed'"),
        ({"signature": "name"}, "holds text"),
        ({"signature": "fp", "width": 3}, "row 0: the signature has 2 values, but the width is 3"),
        ({"signature": "words", "kind": "packed", "width": 65}, "has 64 bits"),
        ({"signature": "fp", "kind": "packed"}, "must be integers or bytes"),
    ],
)
def test_bad_options_are_named(options, message, tmp_path):
    words = pa.array([[1]], pa.list_(pa.uint64()))
    path = write(tmp_path / "a.parquet", fp=[[1.5, 2]], words=words, name=["x"])
    with pytest.raises(sigsim.InputError, match=message) as raised:
        sigsim.read(path, **options)
    assert "a.parquet" in str(raised.value)


def test_files_that_do_not_match_are_named(tmp_path):
    write(tmp_path / "a.parquet", fp=[[1, 2]], id=["007"])
    for columns, message in (
        ({"fp": [[1, 2, 3]], "id": ["x"]}, "width 3"),
        ({"fp": [[1, 2]], "id": [7]}, "does not match"),
        ({"fp": [[1, 2]]}, "has none"),
    ):
        write(tmp_path / "b.parquet", **columns)
        with pytest.raises(sigsim.InputError, match=rf"b\.parquet.*{message}"):
            sigsim.read(tmp_path)


def test_a_cut_off_or_damaged_file_is_named(tmp_path, device):
    path = write(tmp_path / "a.parquet", 25, fp=COLUMNS["fixed bytes"][0])
    whole = path.read_bytes()
    second_group = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    path.write_bytes(whole[:second_group] + b"\xff" * 40 + whole[second_group + 40 :])
    with pytest.raises(sigsim.InputError, match=r"a\.parquet, rows 25 to 49: .* damaged"):
        sigsim.read(path, device=device, partition_rows=25).persist()
    path.write_bytes(whole[:-20])
    with pytest.raises(sigsim.InputError, match=r"a\.parquet: the Parquet file is cut off"):
        sigsim.read(path)


def test_a_missing_or_unknown_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.parquet does not exist"):
        sigsim.read(tmp_path / "a.parquet")
    (tmp_path / "a.doc").touch()
    with pytest.raises(sigsim.InputError, match=r"holds no .*\.parquet"):
        sigsim.read(tmp_path)
    with pytest.raises(sigsim.InputError, match="no known format"):
        sigsim.read(tmp_path / "a.doc")


def test_an_index_that_pandas_keeps_in_the_footer(tmp_path, device):
    frame = pd.DataFrame({"fp": [[1, 0], [1, 1], [0, 1]]}, pd.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet(tmp_path / "a.parquet")
    frame[:0].to_parquet(tmp_path / "empty.parquet")
    library = sigsim.read(tmp_path, device=device, partition_rows=2)
    assert library.search([0, 1])["target_id"].tolist() == [14, 12, 10]


@pytest.mark.parametrize("ids", [np.uint64([2**63]), [7.5]])
def test_ids_that_no_one_type_holds_are_refused(ids, tmp_path):
    write(tmp_path / "a.parquet", fp=[[1]], id=[-7])
    write(tmp_path / "b.parquet", fp=[[1]], id=ids)
    with pytest.raises(sigsim.InputError, match=r"b\.parquet"):
        sigsim.read(tmp_path, device="cpu").persist()


def test_text_that_is_not_utf8_is_refused(tmp_path):
    path = write(tmp_path / "a.parquet", fp=[[1]], id=pa.array([b"\xff"]).view(pa.string()))
    with pytest.raises(sigsim.InputError, match=r"a\.parquet, rows 0 to 0.*UTF8"):
        sigsim.read(path, device="cpu").search([1])


def test_a_file_that_has_grown_is_not_read_in_part(tmp_path):
    table = sigsim.read(write(tmp_path / "a.parquet", fp=BYTES[:2]))
    write(tmp_path / "a.parquet", 2, fp=BYTES[:4])
    with pytest.raises(sigsim.InputError, match="has changed since it was opened"):
        table.persist()
