import pickle
import sqlite3
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sigsim
from reference import on_host
from sigsim.table import where_syntax
from sigsim.table.where import Predicate

METADATA = {
    "n": [1, 2, None, 4],
    "x": pa.array([0.1, np.nan, 2.5, None], pa.float32()),
    "name": ["it's", "C/C=C\\C", None, "007"],
    "site `id`": ["a", "b", "a", "b"],
    "android": [True, False, None, True],
    "big": np.uint64([2**64 - 1, 2**64 - 2, 0, 1]),
    "day": pd.to_datetime(["2026-01-01", "2026-06-01", None, "2027-01-01"]),
    "price": [Decimal("19.99"), Decimal(10**18 + 1), Decimal(10**18), None],
    "zero": np.float16([-0.0, 0, 1, 1]),
    "utc": pd.to_datetime(["2026-01-01", "2026-06-01", None, "2027-01-01"], utc=True),
    "hour": [time(9), time(17), None, None],
    "nothing": [None] * 4,
    "far": np.float32([1e8, 2**24, 0, 0]),
}


def kept(expression, metadata=METADATA):
    rows = np.ones((len(next(iter(metadata.values()))), 1))
    library = sigsim.from_array(rows, metadata=metadata, device="cpu", partition_rows=3)
    return on_host(library.where(expression).column("id")).tolist()


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("n < 2 or n >= 4 and android", [0, 3]),
        ("(n = 1 OR n == 2) AND NOT android", [1]),
        ("n != 1", [1, 3]),
        ("not n <> 1", [0]),
        ("2 > n", [0]),
        ("n > 1.5", [1, 3]),
        ("n > x", [0]),
        ("n in (1, 4, 2.5)", [0, 3]),
        ("n not in [1]", [1, 3]),
        ("n not in (1, null)", []),
        ("n in ()", []),
        ("n is null", [2]),
        ("n = null", []),
        ("x = 0.1", [0]),
        ("x is not null", [0, 2]),
        ("not x < 1", [2]),
        ("name = 'it''s'", [0]),
        ('name in ("007", "C/C=C\\C")', [1, 3]),
        ("`site ``id``` = 'a'", [0, 2]),
        ("android = false", [1]),
        ("android in (true)", [0, 3]),
        ("big = 18446744073709551614", [1]),
        ("big > -1 and id > 1", [2, 3]),
        ("day >= '2026-06-01'", [1, 3]),
        ("nothing = 1 or nothing in (1) or id = 0", [0]),
        ("price = 19.99", [0]),
        ("price > 19.99 and price > n and price > zero", [1]),
        ("price in (1000000000000000001, 19.99)", [0, 1]),
        ("zero in (0)", [0, 1]),
        ("far in (100000000, 16777217)", [0]),
        ("utc > '2026-01-15' and utc < '2026-06-01T03:00+02:00'", [1]),
        ("hour < '12:30'", [0]),
        ("true", [0, 1, 2, 3]),
        ("(" * 2000 + "n = 1" + ")" * 2000, [0]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_expressions(expression, rows):
    assert kept(expression) == rows


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("nmae = 'x'", "did you mean 'name'"),
        ("name = 7", "'name' is text, but 7 is a number"),
        ("n in ('1')", "is text"),
        ("name", "not true or false"),
        ("day > 'June'", "June"),
        ("\"name\" != 'a'", "backticks"),
        ("n <", "ends too soon"),
        ("", "ends too soon"),
        ("1 < n < 3", "unexpected '< 3'"),
        ("n + 1 > 2", "unexpected"),
        ("__import__('os').getcwd()", "unexpected"),
    ],
)
def test_a_bad_expression_is_explained(expression, message):
    with pytest.raises(sigsim.InputError, match=message):
        kept(expression)


@pytest.mark.parametrize("expression", ["n = 1", "not " * 2000 + "n = 1"], ids=["flat", "deep"])
def test_a_worker_parses_nothing(expression, syntax_trees):
    sent = pickle.dumps(Predicate(expression))
    where_syntax._parser.cache_clear()  # as in a new process
    syntax_trees.clear()
    mask = pickle.loads(sent).mask(pa.table({"n": [1, 2, None]}))  # noqa: S301
    assert (mask.tolist(), syntax_trees) == ([True, False, False], [])


TESTS = st.builds(
    "{} {}".format,
    st.sampled_from("ab"),
    st.sampled_from(["< 1", "= b", "!= 0", "is null", "in (1)", "not in (0)", "in (1, null)"]),
)
EXPRESSIONS = st.recursive(
    TESTS,
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_nulls_and_precedence_are_sqlites(expression):
    rows = [(a, b) for a in (0, 1, None) for b in (0, 1, None)]
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b)")
    database.executemany("insert into t values (?, ?)", rows)
    expected = [n for (n,) in database.execute(f"select rowid - 1 from t where {expression}")]
    database.close()
    assert kept(expression, dict(zip("ab", zip(*rows, strict=True), strict=True))) == expected


@pytest.mark.parametrize("value", [1, 2])
def test_the_filter_comes_before_the_top_k_and_keeps_positions(value, device):
    rows = np.tril(np.full((8, 8), value))
    library = sigsim.from_array(rows, metadata={"n": range(8)}, device=device, partition_rows=3)
    for table in (library, library.persist()):
        filtered = table.where("n < 7").where("n != 5")
        assert filtered.search(rows[7], k=2)["target_id"].tolist() == [6, 4]
        assert filtered.persist().search(rows[7], k=2)["target_id"].tolist() == [6, 4]
        assert (len(filtered), len(table)) == (6, 8)
