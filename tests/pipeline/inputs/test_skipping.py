import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import reference
import sigsim
from reference import assert_same, columns, matrix

pytestmark = pytest.mark.filterwarnings("ignore::sigsim.SkippedRowWarning")


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(1, 40), st.booleans())
def test_exactly_the_bad_rows_go_and_positions_stay(device, bad, partition_rows, sparse):
    rows = np.arange(2.0, 2 + 2 * len(bad)).reshape(-1, 2)
    rows[bad, 1] = np.nan
    given = scipy.sparse.csr_matrix(rows) if sparse else rows
    table = sigsim.from_array(given, on_error="skip", device=device, partition_rows=partition_rows)
    good = np.flatnonzero(np.logical_not(bad))
    assert (matrix(table), columns(table)["id"]) == (rows[good].tolist(), good.tolist())
    assert list(table.skipped()["id"]) == [str(row) for row in np.flatnonzero(bad)]


def test_every_kind_of_fault_in_a_frame(as_frame, device):
    lists = [
        None,
        [1.0, 2.0],
        [1.0],
        [3.0, np.inf],
        [4.0, 5.0],
        [6.0, None],
        [7.0, 8.0],
        [1.0, 1.0],
    ]
    frame = as_frame(pd.DataFrame({"id": list("abcdefgh"), "fp": lists}))
    table = sigsim.from_frame(frame, on_error="skip", device=device)
    assert matrix(table) == [[1, 2], [4, 5], [7, 8], [1, 1]]
    reasons = dict(table.skipped()[["id", "reason"]].to_numpy())
    assert list(reasons) == list("acdf")
    assert (reasons["a"], reasons["d"]) == ("the signature is null", "the value inf is not finite")


def test_python_rows_and_parquet(tmp_path, device):
    rows = [[1], [1, 2], None, [3, 4]]
    pd.DataFrame({"fp": rows}).to_parquet(tmp_path / "a.parquet")
    options = {"on_error": "skip", "device": device}
    for table in (
        sigsim.from_array(rows, **options),
        sigsim.read(tmp_path / "a.parquet", **options),
    ):
        assert (matrix(table), columns(table)) == ([[1, 2], [3, 4]], {"id": [1, 3]})
    assert columns(sigsim.from_array([None, {5: 1}], **options)) == {"id": [1]}


def test_each_row_is_reported_once_with_its_line(read, device):
    text = "id,a,b,n\nv,1,2,1\n\nw,1,x,2\nx,1.5,y\ny,3,4,3\nz,,1,4\n"
    table = read(text, signature="a:b", on_error="skip", device=device, partition_rows=2)
    with pytest.warns(sigsim.SkippedRowWarning) as warned:
        found = len(table), matrix(table), columns(table)
    assert found == (2, [[1, 2], [3, 4]], {"id": ["v", "y"], "n": [1, 3]})
    messages = sorted(str(each.message).partition("a.csv, ")[2] for each in warned)
    assert messages[0] == "line 4 (row 1), column 'b', id 'w': 'x' is not a number"
    assert [each[:6] for each in messages] == ["line 4", "line 5", "line 7"]


def test_a_bad_cell_takes_out_its_column_of_a_transposed_table(read):
    table = read("f,s1,s2,s3\na,1,2,3\nb,4,?,6\n", transpose=True, on_error="skip")
    assert (matrix(table), list(table.skipped()["id"])) == ([[1, 4], [3, 6]], ["s2"])


@pytest.mark.parametrize("resident", [False, True])
def test_negative_rows_go_only_where_the_metric_refuses_them(resident, device):
    rows = np.array([[1, 2], [3, -1], [2, 2]])
    table = sigsim.from_array(rows, on_error="skip", device=device)
    table = table.persist() if resident else table
    assert_same(
        table.search(rows, metric="cosine"), reference.hits(reference.scores(rows, rows, "cosine"))
    )
    assert table.skipped().empty
    assert list(table.neighbors()["target_id"]) == [2, 0]
    assert list(table.distances().index) == columns(table.normalize())["id"] == [0, 2]
    assert list(table.skipped()["id"]) == ["1"]
    with pytest.raises(sigsim.InputError, match="row 1, column 1: the value -1 is negative"):
        table.search([1, 1], rows=True)


def test_workers_report_to_the_client_and_write_a_library(tmp_path, device):
    lines = [f"r{n},{n},{'?' if n % 10 == 3 else 1}" for n in range(100)]
    (tmp_path / "a.csv").write_text("\n".join(["id,a,b", *lines]))
    with (
        sigsim.connect(workers=2, device=device, dashboard_address="127.0.0.1:0"),
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always")
        table = sigsim.read(tmp_path / "a.csv", on_error="skip", partition_rows=20, device=device)
        table.write(tmp_path / "a.sigs")
        reported = [each for each in warned if each.category is sigsim.SkippedRowWarning]
        assert len(reported) == len(table.skipped()) == 10
        assert matrix(sigsim.read(tmp_path / "a.sigs")) == [
            [n, 1] for n in range(100) if n % 10 != 3
        ]
