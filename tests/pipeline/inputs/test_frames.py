import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import reference
import sigsim
from reference import assert_same, on_host

COUNTS = np.random.default_rng(0).integers(4, size=(23, 6))
BITS = reference.families_of_bits(np.random.default_rng(0), 23, 128)
OCTETS = np.packbits(BITS, axis=1, bitorder="little")


@pytest.mark.parametrize(
    ("columns", "options", "rows"),
    [
        ({"fp": list(COUNTS)}, {}, COUNTS),
        ({"fp": (COUNTS / 2).tolist()}, {"signature": "fp"}, COUNTS / 2),
        ({"fp": list(OCTETS.view(np.uint64))}, {"kind": "packed"}, BITS),
        (
            {f"c{i}": c for i, c in enumerate(COUNTS.T)},
            {"signature": [f"c{i}" for i in range(6)]},
            COUNTS,
        ),
        (dict(enumerate(OCTETS.view(np.int64).T)), {"signature": [0, 1], "kind": "packed"}, BITS),
    ],
)
def test_every_layout_in_every_frame(columns, options, rows, as_frame, device):
    frame = pd.DataFrame(columns)
    if "fp" in columns:
        frame["name"] = [f"row {n}" for n in range(23)]
    library = sigsim.from_frame(as_frame(frame), device=device, partition_rows=10, **options)
    expected = reference.hits(reference.scores(rows, rows[:3]))
    found = library.search(rows[:3], columns=library.columns)
    assert_same(found[expected.columns], expected)
    if "fp" in columns:
        assert found["name"].tolist() == [f"row {n}" for n in expected["target_id"]]


def test_ids_from_a_column_or_a_named_index(as_frame, device):
    frame = pd.DataFrame({"key": ["007", "07", "7"], "fp": [[1, 0], [0, 1], [1, 1]]})
    frame["group"] = pd.Categorical(["u", "v", "u"])
    for each in (frame, frame.set_index("key")):
        library = sigsim.from_frame(as_frame(each), id="key", device=device)
        hits = library.search([0, 1], columns="group")
        assert hits["target_id"].tolist() == ["07", "7", "007"]
        assert hits["group"].tolist() == ["v", "u", "u"]


@pytest.mark.parametrize(
    ("last", "message"),
    [([1.0], "width is 1 values, not 2"), (None, "is null"), ([1.0, None], "column 1.*missing")],
)
def test_a_bad_row_is_named(last, message, as_frame, device):
    frame = as_frame(pd.DataFrame({"fp": [[1.0, 2.0]] * 8 + [last]}))
    with pytest.raises(sigsim.InputError, match=f"(frame, row 8|partition 2, row 2).*{message}"):
        sigsim.from_frame(frame, device=device).persist()


def test_a_missing_cell_is_named_by_its_column(as_frame, device):
    frame = as_frame(pd.DataFrame({"a": [1, 2, 3], "b": [1, np.nan, 3]}))
    with pytest.raises(sigsim.InputError, match=r"row \d, column 'b': the value is missing"):
        sigsim.from_frame(frame, signature=["a", "b"], device=device).persist()


def test_bytes_and_python_integers_as_packed_bits(device):
    expected = reference.hits(reference.scores(BITS, BITS[:3]))
    for column in ([row.tobytes() for row in OCTETS], OCTETS.view(np.uint64).tolist()):
        library = sigsim.from_frame(pd.DataFrame({"fp": column}), kind="packed", device=device)
        assert_same(library.search(BITS[:3]), expected)


def test_a_dask_frame_whose_first_partition_is_empty(as_frame, device):
    frame = as_frame(pd.DataFrame({"id": range(9), "fp": [[n, 1] for n in range(9)]}))
    library = sigsim.from_frame(frame[frame["id"] > 3], device=device)
    assert library.search([4, 1], k=2)["target_id"].tolist() == [4, 5]
    assert on_host(library.join(library.score([4, 1])))["id"].tolist() == [4, 5, 6, 7, 8]


def test_signatures_and_metadata_stay_paired_when_dask_fuses_files(tmp_path, device):
    for n in range(8):
        columns = {"a": [n, n], "b": [1, 1], "name": [f"f{n}"] * 2, "padding": ["x" * 999] * 2}
        pd.DataFrame(columns).to_parquet(tmp_path / f"{n}.parquet")
    library = sigsim.from_frame(dd.read_parquet(tmp_path), signature=["a", "b"], device=device)
    hits = library.search([5, 1], k=2, columns="name")
    assert (hits["target_id"].tolist(), hits["name"].tolist()) == ([10, 11], ["f5", "f5"])


def test_what_is_not_a_frame_is_refused():
    with pytest.raises(sigsim.InputError, match="not ndarray"):
        sigsim.from_frame(COUNTS)
    with pytest.raises(sigsim.InputError, match="2 columns named 'a'"):
        sigsim.from_frame(pd.DataFrame([[1, 2]], columns=["a", "a"]), signature="a")


@pytest.mark.gpu
def test_dask_cudf_reads_bytes_as_lists_so_their_kind_is_asked_for(tmp_path, cudf):
    import dask_cudf

    column = pa.array([row.tobytes() for row in OCTETS], pa.binary(16))
    pq.write_table(pa.table({"fp": column}), tmp_path / "a.parquet")
    frame = dask_cudf.read_parquet(tmp_path / "a.parquet")
    with pytest.raises(sigsim.InputError, match="set kind"):
        sigsim.from_frame(frame)
    found = sigsim.from_frame(frame, kind="packed").search(BITS[:3])
    assert_same(found, reference.hits(reference.scores(BITS, BITS[:3])))


@pytest.mark.gpu
def test_a_cudf_list_column_becomes_a_block_without_a_copy(cudf):
    frame = cudf.DataFrame({"fp": [[0.5, 1.5], [2.5, 3.5]]})
    (partition,) = sigsim.from_frame(frame)._table.source.made_here()
    assert partition.block.values.data.ptr == frame["fp"].list.leaves.values.data.ptr


@pytest.mark.parametrize(
    ("first", "second", "kind", "message"),
    [
        ({"fp": [np.uint8([1, 2])]}, {"fp": [np.uint16([257, 258])]}, "packed", "uint16"),
        ({"fp": [[1, 2]]}, {"fp": [[1.9, 2.5]]}, "packed", "double"),
        ({"fp": [[1, 2]]}, {"fp": [b"ab"]}, None, "binary"),
        ({"fp": [[1, 2]]}, {"fp": [["a", "b"]]}, None, "string"),
        ({"fp": [[1]], "x": np.float32([1])}, {"fp": [[1]], "x": [1e300]}, None, "do not fit"),
        ({"fp": [[1]], "x": ["a"]}, {"fp": [[1]], "x": [1]}, None, "do not fit"),
        ({"fp": [[1]], "x": [1]}, {"fp": [[1]]}, None, "lacks 'x'"),
    ],
)
def test_a_partition_unlike_the_first_is_named(first, second, kind, message):
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(pd.DataFrame, [first, second], enforce_metadata=False)
    with pytest.raises(sigsim.InputError, match=f"partition 1.*{message}"):
        sigsim.from_frame(frame, kind=kind, device="cpu").persist()


def test_partitions_that_differ_only_in_their_nulls():
    parts = [
        {"id": [1], "fp": [[1, 1]], "n": [5], "tag": [None]},
        {"id": [2, 3], "fp": [[1, 0.5], [1, 0]], "n": [6, np.nan], "tag": [b"x", None]},
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_map(pd.DataFrame, parts, enforce_metadata=False)
    hits = sigsim.from_frame(frame, signature="fp", device="cpu").search(
        [1, 1], columns=["n", "tag"]
    )
    assert hits["n"].tolist() == [5, 6, pd.NA]
    assert hits["tag"].tolist() == [None, b"x", None]


def test_unusual_pandas_columns():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([0, 2]), "bin": pd.cut([1, 5], [0, 2, 9])})
    hits = sigsim.from_frame(frame, signature="a", device="cpu").search([2], k=1, columns="bin")
    assert hits["bin"].tolist() == [pd.Interval(2, 9)]


def test_a_frame_of_queries():
    frame = pd.DataFrame([[5, 1, 0], [0, 1, 5]], pd.Index([101, 102], name="key"))
    library = sigsim.from_frame(frame.assign(mw=1), signature=[0, 1, 2], id="key", device="cpu")
    hits = library.search(frame[[2, 1, 0]], k=1)
    assert hits["query_id"].tolist() == hits["target_id"].tolist() == [101, 102]
    weights = pd.Series([1, 2, 3])
    assert_same(
        library.search(frame, weights=weights[::-1]), library.search(frame, weights=weights)
    )
    with pytest.raises(sigsim.InputError, match="the library's metadata 'mw'"):
        library.search(frame.assign(mw=1))
