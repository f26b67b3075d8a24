import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask.sizeof import sizeof

import sigsim
from reference import on_host

ROWS = np.random.default_rng(0).integers(-2, 4, size=(23, 9)) * (np.arange(9) % 3 > 0)


def assert_converts(given, expected, expected_type, device, **options):
    array = sigsim.to_sparse_dask_array(given, device=device, **options)
    assert array.chunks[1] == (expected.shape[1],)
    assert min(array.chunks[0]) > 0
    block, whole = array.blocks[0].compute(), array.compute()
    library = "cupyx" if device == "gpu" else "scipy"
    for each in (array._meta, block, whole):
        assert (type(each).__module__[:5], type(each).__name__) == (library, "csr_matrix")
        assert each.dtype == expected_type
    assert block.shape[0] == array.chunks[0][0]
    assert sizeof(whole) >= whole.data.nbytes + whole.indices.nbytes
    np.testing.assert_array_equal(on_host(whole).toarray(), expected)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        scipy.sparse.csr_array,
        scipy.sparse.coo_matrix,
        lambda x: da.from_array(x, chunks=((9, 0, 14), 4)),
        lambda x: da.from_array(x, chunks=(5, 4)).map_blocks(scipy.sparse.csr_matrix),
        lambda x: da.from_array(x, chunks=5)[da.ones(len(x), dtype=bool, chunks=5)],
    ],
)
@pytest.mark.parametrize(
    ("given", "dtype"), [("i2", "f4"), ("i8", "f8"), ("f4", "f4"), ("?", "f4")]
)
def test_matrices(form, given, dtype, device):
    assert_converts(form(ROWS.astype(given)), ROWS.astype(given), dtype, device)


@pytest.mark.gpu
def test_gpu_matrices():
    import cupy
    from cupyx.scipy.sparse import csc_matrix, csr_matrix

    dense = cupy.asarray(ROWS, np.float32)
    lazy = da.from_array(dense, chunks=(5, 9), asarray=False)
    sparse = lazy.map_blocks(csr_matrix, meta=csr_matrix(dense[:1]))
    for given in (dense, csr_matrix(dense), csc_matrix(dense), lazy, sparse):
        assert_converts(given, ROWS, "f4", "gpu", partition_rows=7)


def test_frames_of_mixed_types(as_frame, device):
    columns = {
        "a": np.int32([2**24 + 1, 0, 3]),
        1: np.float32([0.1, 0, 0]),
        "c": [True, False, True],
    }
    frame = pd.DataFrame(columns, pd.Index([7, 8, 9], name="key")).rename(columns=str)
    assert_converts(as_frame(frame), frame.to_numpy(float), "f8", device)
    assert_converts(as_frame(pd.DataFrame({"fp": list(ROWS)})), ROWS, "f8", device)


def test_signatures_and_a_chosen_type(device):
    assert_converts(sigsim.from_array(ROWS, device=device), ROWS, "f4", device, dtype="f4")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [1, 2, 2**53 + 1], "b": [0.5] * 3}, {}, "column 'a': the value 9007199254740993"),
        ({"a": [-1] * 3, "b": np.uint64([1, 2, 2**64 - 1])}, {}, "column 'b'.*would be rounded"),
        ({"a": [1, 2, 2**63 - 1]}, {}, "float64 cannot hold"),
        ({"a": [1, 2, 2**24 + 1]}, {"dtype": "f4"}, "float32 cannot hold"),
        ({"a": [1, 2, 2**24 + 1], "b": [0.5] * 3}, {"dtype": "f4"}, "float32 cannot hold"),
        ({"a": [1, 2, 3]}, {"dtype": "nonsense"}, "must be a NumPy type"),
        ({"a": [1, 2, 3]}, {"dtype": "i4"}, "must be float32 or float64"),
        ({"a": [1, 2, None]}, {}, "column 'a': the value is missing"),
        ({"a": [1, 2, 3], "b": list("xyz")}, {}, "column 'b' holds text"),
        ({"a": [1, 2, 3], "id": [1, 2, 3]}, {}, "drop or rename the column 'id'"),
    ],
)
def test_a_loss_is_refused(columns, options, message, as_frame, device):
    frame = as_frame(pd.DataFrame(columns))
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.to_sparse_dask_array(frame, device=device, **options).compute()


@pytest.mark.parametrize("dtype", ["int64", "Int64"])
def test_a_frame_given_as_an_array_is_not_rounded_either(dtype):
    frame = pd.DataFrame({"a": pd.array([1, 2**53 + 1], dtype), "b": 0.5})
    with pytest.raises(sigsim.InputError, match=r"row 1, column 'a'.*would be rounded"):
        sigsim.from_array(frame, device="cpu")


def test_a_dask_series_is_refused():
    with pytest.raises(sigsim.InputError, match="Dask frame or series"):
        sigsim.to_sparse_dask_array(dd.from_pandas(pd.Series([1, 2]), 1), device="cpu")
