import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

import sigsim

VALUES = {
    "bits": lambda rng, shape: rng.random(shape) < 0.3,
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "counts": lambda rng, shape: rng.integers(1, 4, shape) * (rng.random(shape) < 0.02),
    "sparse": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.02),
}
ROWS = np.array([[1.0, 2], [0, 1], [3, 5]])


def assert_gradient(found, rows, theta, target):
    known = ~np.isnan(target)
    rows, target = rows[known] * 1.0, target[known]
    expected = rows.T @ (rows @ theta - target)
    assert (type(found), found.dtype) == (np.ndarray, np.float64)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize(
    ("rows", "width"), [(9001, 1), (3000, 166), (2500, 1024), (700, 3000), (90, 8192), (90, 9000)]
)
def test_every_encoding_and_width(values, rows, width, device):
    rng = np.random.default_rng(0)
    matrix, theta = VALUES[values](rng, (rows, width)), rng.normal(size=width)
    target = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    options = {"device": device, "partition_rows": 2 * rows // 3}
    library = sigsim.from_array(matrix, metadata={"y": target}, **options)
    found = sigsim.ml.gradient(library, theta, "y")
    assert_gradient(found, matrix, theta, target)
    # The same floats, whether or not the partitions are summed together.
    resident = library.persist()
    for table, given in ((resident, "y"), (resident, "y"), (resident, target), (library, target)):
        assert sigsim.ml.gradient(table, theta, given).tobytes() == found.tobytes()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_bits_keep_their_precision_at_any_scale(scale, device):
    rng = np.random.default_rng(1)
    bits, theta, target = rng.random((99, 70)) < 0.5, rng.normal(size=70), rng.normal(size=99)
    library = sigsim.from_array(bits, device=device)
    found = sigsim.ml.gradient(library, theta * scale, target * scale)
    assert_gradient(found, bits, theta * scale, target * scale)


def test_very_wide_sparse_rows(device):
    rng = np.random.default_rng(2)
    matrix = scipy.sparse.random(5000, 1 << 20, 2e-5, "csr", random_state=rng)
    theta, target = rng.normal(size=1 << 20), rng.normal(size=5000)
    library = sigsim.from_array(matrix, device=device, partition_rows=2000).persist()
    assert_gradient(sigsim.ml.gradient(library, theta, target), matrix, theta, target)


def test_windows_filters_and_empty_partitions(device):
    rng = np.random.default_rng(3)
    record, theta, target = rng.normal(size=3000), rng.normal(size=50), rng.normal(size=984)
    windows = sigsim.from_signal(record, width=50, step=3, device=device, partition_rows=200)
    rows = sliding_window_view(record, 50)[::3]
    assert_gradient(sigsim.ml.gradient(windows, theta, target), rows, theta, target)
    some = windows.with_metadata(pd.DataFrame({"y": target})).where("y > 0 and id >= 900")
    wanted = np.where((target > 0) & (np.arange(984) >= 300), target, np.nan)
    assert_gradient(sigsim.ml.gradient(some, theta, "y"), rows, theta, wanted)
    assert_gradient(
        sigsim.ml.gradient(some.persist(), theta, some.column("y")), rows, theta, wanted
    )
    assert not sigsim.ml.gradient(some.where("id < 0"), theta, "y").any()


@pytest.mark.parametrize(
    "form",
    [
        lambda: [1, None, 4],
        lambda: pd.Series([1, None, 4], dtype="Int8"),
        lambda: np.ma.masked_equal([1, 0, 4], 0),
        lambda: np.float32([[1], [np.nan], [4]]),
        lambda: da.from_array(np.array([1, np.nan, 4]), 2),
        lambda: "whole",
        pytest.param(lambda: __import__("cupy").array([1, np.nan, 4]), marks=pytest.mark.gpu),
    ],
)
def test_kinds_of_target(form, device):
    library = sigsim.from_array(ROWS, metadata={"whole": [1, None, 4]}, device=device)
    for table in (library, library.persist()):
        assert sigsim.ml.gradient(table, [1, 1], form()).tolist() == [14, 24]


@pytest.mark.parametrize(
    ("theta", "target", "message"),
    [
        ([1], "y", "theta needs 2 values"),
        ([1, np.nan], "y", "its value 1 is nan"),
        (["a", "b"], "y", "theta must be a list of numbers"),
        ([1, 1], "z", "has no column 'z'"),
        ([1, 1], "name", "column 'name' holds string"),
        ([1, 1], [1, 2], r"the shape \(2,\), but the array has 3 rows"),
        ([1, 1], np.ones((3, 2)), "one target a row"),
        ([1, 1], ["1", "2", "3"], "a column's name or numbers"),
        ([1, 1], pd.Series(["1", "2", "3"]), "a column's name or numbers"),
        ([1, 1], None, "the target has the shape"),
        ([1, 1], [1, 2, np.inf], "row 2: the target is infinite"),
        ([1e308, 1e308], "y", "too large for float64"),
    ],
)
def test_bad_input(theta, target, message, device):
    metadata = {"y": [1, 2, 3], "name": list("abc")}
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.ml.gradient(sigsim.from_array(ROWS, metadata=metadata, device=device), theta, target)


def test_hashed_features_need_a_width():
    with pytest.raises(sigsim.InputError, match="give their count as the width"):
        sigsim.ml.gradient(sigsim.from_array([{1, 2}]), [1, 1], [1])


def test_theta_with_the_features_in_another_order_is_refused():
    library = sigsim.from_array(pd.DataFrame(ROWS, columns=["a", "b"]), device="cpu")
    theta = pd.Series({"a": 1, "b": 0})
    assert sigsim.ml.gradient(library, theta, np.zeros(3)).tolist() == [10, 17]
    with pytest.raises(sigsim.InputError, match="features in order: 'a', 'b'"):
        sigsim.ml.gradient(library, theta[::-1], np.zeros(3))
