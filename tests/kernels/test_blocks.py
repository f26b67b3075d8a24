import numpy as np
import pytest
import scipy.sparse

from reference import on_host
from sigsim_kernels.arrays import to_device
from sigsim_kernels.blocks import Csr
from sigsim_kernels.encode import concatenate, encode, encode_packed
from sigsim_kernels.errors import BadRowError


def as_csr(matrix):
    sparse = scipy.sparse.csr_matrix(matrix)
    return Csr(sparse.data, sparse.indices, sparse.indptr, matrix.shape[1])


def block_of(matrix, sparse, device):
    gpu = device == "gpu"
    return encode(as_csr(matrix).moved(gpu=gpu) if sparse else to_device(matrix, gpu=gpu))


@pytest.mark.parametrize(
    ("values", "sparse", "encoding"),
    [
        ([True, False], False, "bits"),
        ([0.0, 1.0], False, "bits"),
        ([0, 1], True, "bits"),
        ([0, 255], False, "dense uint8"),
        ([0.0, 256.0], False, "dense uint16"),
        ([0, 70000], True, "CSR uint32"),
        ([0, 2**40], False, "dense int64"),
        ([-1, 1], False, "dense int64"),
        ([0.0, 0.5], True, "CSR float64"),
        (np.float16([0, 0.5]), False, "dense float32"),
    ],
)
def test_a_block_takes_the_smallest_encoding_and_keeps_its_values(values, sparse, encoding, device):
    matrix = np.random.default_rng(0).choice(values, (50, 131))
    block = block_of(matrix, sparse, device)
    assert block.describe() == encoding
    np.testing.assert_array_equal(on_host(block.to_dense()), matrix)
    rows = np.array([0, 7, 8, 49])
    np.testing.assert_array_equal(on_host(block.take(rows).to_dense()), matrix[rows])
    assert block.take(rows[:0]).rows == 0
    values, columns, starts, _ = block.to_csr().moved(gpu=False)
    rebuilt = scipy.sparse.csr_matrix((values, columns, starts), matrix.shape)
    np.testing.assert_array_equal(rebuilt.toarray(), matrix)


def test_very_sparse_ones_stay_sparse(device):
    matrix = np.eye(3, 100_000)
    assert block_of(matrix, True, device).describe() == "CSR uint8"


def test_packed_bits_are_least_significant_first(device):
    words = to_device(np.uint16([[0b101, 0b1]]), gpu=device == "gpu")
    assert np.flatnonzero(on_host(encode_packed(words, 17).to_dense())).tolist() == [0, 2, 16]
    with pytest.raises(BadRowError):
        encode_packed(words, 16)


def test_blocks_of_different_encodings_concatenate():
    parts = [np.eye(2, 4), np.full((1, 4), 3), np.eye(2, 4) / 2]
    for sparse in (False, True):
        blocks = [encode(parts[0]), encode(parts[1]), block_of(parts[2], sparse, "cpu")]
        np.testing.assert_array_equal(concatenate(blocks).to_dense(), np.vstack(parts))
