import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import reference
import sigsim
from reference import assert_same

ROWS = np.random.default_rng(0).integers(4, size=(23, 9))
EXPECTED = reference.hits(reference.scores(ROWS, ROWS[:3]))


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float16),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: pd.Series(list(x)),
        scipy.sparse.csr_array,
        scipy.sparse.csc_matrix,
        scipy.sparse.coo_array,
        scipy.sparse.lil_matrix,
        lambda x: da.from_array(x, chunks=(5, 4)),
        lambda x: da.from_array(x, chunks=(5, 4)).map_blocks(scipy.sparse.csr_matrix),
        lambda x: da.from_array(x, chunks=5)[da.ones(len(x), dtype=bool, chunks=5)],
    ],
)
def test_every_kind_of_array_as_library_and_as_queries(form, device):
    library = sigsim.from_array(form(ROWS), device=device, partition_rows=10)
    assert_same(library.search(form(ROWS[:3])), EXPECTED)


@pytest.mark.gpu
def test_cupy_arrays(device):
    import cupy
    import cupyx.scipy.sparse

    def sparse(x):
        return cupyx.scipy.sparse.csr_matrix(cupy.asarray(x, np.float32))

    for form in (
        cupy.asarray,
        lambda x: cupy.asfortranarray(cupy.asarray(x)),
        sparse,
        lambda x: sparse(x).tocoo(),
        lambda x: da.from_array(x, chunks=(5, 4)).map_blocks(cupy.asarray),
        lambda x: da.from_array(x, chunks=(5, 9)).map_blocks(sparse, meta=sparse(x[:1])),
    ):
        library = sigsim.from_array(form(ROWS), cupy.arange(23), device=device, partition_rows=10)
        assert_same(library.search(form(ROWS[:3]), weights=cupy.ones(9)), EXPECTED)


def test_packed_queries_follow_a_library_declared_packed(device):
    bits = reference.families_of_bits(np.random.default_rng(0), 30, 166)
    octets = np.packbits(bits, axis=1, bitorder="little")
    library = sigsim.from_array(octets, kind="packed", width=166, device=device)
    expected = reference.hits(reference.scores(bits, bits[:2]))
    assert_same(library.search(octets[:2]), expected)
    assert_same(library.search(bits[:2]), expected)
    with pytest.raises(sigsim.InputError, match="set their kind to 'packed'"):
        sigsim.from_array(bits, device=device).search(octets[:2])


def test_a_list_of_series_is_aligned_by_name():
    rows = [pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})]
    library = sigsim.from_array(pd.DataFrame({"b": [2], "a": [1]}))
    assert list(library.search(rows)["score"]) == [1, 1]


def test_the_input_is_left_unchanged(device):
    matrix = scipy.sparse.csr_matrix(([2.5, 1.5, 0], [1, 0, 2], [0, 3]), (1, 3))
    library = sigsim.from_array(matrix, device=device)
    assert library.search(matrix, metric="pearson", weights=[1, 2, 3])["score"][0] > 0.999
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([2.5, 1.5, 0], [1, 0, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROWS, ["a"]), "has 1 values for 23 signatures"),
        ((ROWS, None, {"n": [1]}), "'n' has 1 values"),
        ((ROWS, range(23), {"id": range(23)}), "given twice"),
        ((ROWS[:2], [1, "a"]), "give it one type"),
        ((ROWS[:2], None, {"n": {0: 5.5, 1: 6.5}}), "'n' must be a list .* not dict"),
        ((ROWS[:2], None, {"n": "ab"}), "'n' must be a list .* not str"),
        ((ROWS * 1j,), "real numbers"),
        ((np.empty((3, 0)),), "no values"),
        ((np.ma.masked_equal([[1, 2], [3, 4]], 4),), "row 1, column 1: the value is masked"),
        (([[1, 2], np.ma.masked_equal([3, 4], 4)],), "row 1, column 1: the value is masked"),
        ((scipy.sparse.csr_matrix(([2], [7], [0, 1]), (1, 3)),), "not a valid sparse matrix"),
        ((scipy.sparse.csr_matrix([[0, 0], [0, np.nan]]),), "row 1, column 1: the value nan"),
    ],
)
def test_a_bad_array_is_named(arguments, message, device):
    with pytest.raises(sigsim.InputError, match=message):
        sigsim.from_array(*arguments, device=device).persist()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: x.astype(">i2")])
def test_npy(form, tmp_path, device):
    np.save(tmp_path / "a.npy", form(ROWS))
    np.save(tmp_path / "one.npy", ROWS[0])
    library = sigsim.read(tmp_path / "a.npy", device=device, partition_rows=10)
    assert_same(library.search(sigsim.read(tmp_path / "one.npy")), EXPECTED[:10])


def test_tasks_notice_a_changed_npy_header_without_parsing_it(tmp_path, syntax_trees):
    np.save(tmp_path / "a.npy", ROWS)
    library = sigsim.read(tmp_path / "a.npy", device="cpu", partition_rows=10)
    syntax_trees.clear()
    assert_same(library.search(ROWS[:3]), EXPECTED)
    assert not [text for text in syntax_trees if "fortran_order" in text]
    cut = (tmp_path / "a.npy").read_bytes()[:-4]
    for change in (lambda path: path.write_bytes(cut), lambda path: np.save(path, ROWS.T)):
        change(tmp_path / "a.npy")
        with pytest.raises(sigsim.InputError, match=r"a\.npy has changed since it was opened"):
            library.search(ROWS[:3])


def test_bad_matrix_files_are_named(tmp_path):
    np.save(tmp_path / "cut.npy", ROWS)
    scipy.sparse.save_npz(tmp_path / "cut.npz", scipy.sparse.csr_matrix(ROWS))
    for name in ("cut.npy", "cut.npz"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-100])
    np.save(tmp_path / "pickle.npy", np.array([[{}]]), allow_pickle=True)
    np.savez(tmp_path / "dense.npz", ROWS)
    (tmp_path / "text.npy").write_text("1,2,3")
    (tmp_path / "empty.npz").touch()
    for name, message in {
        "cut.npy": "row 21: the file is cut off",
        "cut.npz": "cut off",
        "pickle.npy": "real numbers, not object",
        "dense.npz": "not a matrix from scipy",
        "text.npy": "not a .npy file",
        "empty.npz": "cut off",
    }.items():
        with pytest.raises(sigsim.InputError, match=f"{name}.*{message}"):
            sigsim.read(tmp_path / name)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_a_persisted_table_does_not_follow_its_source(form, device):
    rows, ids = form(np.uint8([[5, 1], [2, 7]])), np.array([10, 20])
    library = sigsim.from_array(rows, ids, device=device).persist()
    (rows.data if scipy.sparse.issparse(rows) else rows)[:] = ids[:] = 3
    assert library.search([5, 1], k=1)[["target_id", "score"]].values.tolist() == [[10, 1]]
