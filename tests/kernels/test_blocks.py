import numpy as np
import pytest
import scipy.sparse

from reference import families_of_counts, on_host
from sigsim_kernels.arrays import to_device
from sigsim_kernels.blocks import Csr, subset
from sigsim_kernels.encode import concatenate, encode, encode_packed
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.layouts import fastest_layout
from sigsim_kernels.levels import level_bits, losses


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
    rebuilt = scipy.sparse.csr_matrix((values, columns.astype(int), starts), matrix.shape)
    np.testing.assert_array_equal(rebuilt.toarray(), matrix)


@pytest.mark.parametrize(
    ("width", "share", "highest", "sparse", "layout"),
    [
        (1024, 0.04, 2, False, "CSR uint8 with a 1024-bit filter"),
        (1024, 0.08, 2, True, "CSR uint8 with a 2048-bit filter"),
        (100_000, 0.0002, 1, True, "CSR uint8 with a 512-bit filter"),
        (1024, 0.04, 1, False, "bits"),
        (8, 0.5, 2, False, "dense uint8"),
        (1024, 1, 255, False, "dense uint8"),
        (1024, 0.9, 1000, True, "dense uint16"),
        (1024, 0.04, 1000, False, "CSR uint16"),
        (100_000, 0.02, 2, True, "CSR uint8"),
        (1024, 0.04, 0.5, False, "CSR float64"),
        (1024, 0.3, 0.5, True, "CSR float64"),
        (1024, 0.3, 0.5, False, "dense float64"),
    ],
)
def test_a_block_picks_its_layout_from_its_data(width, share, highest, sparse, layout, device):
    rng = np.random.default_rng(0)
    values = highest if highest <= 1 else rng.integers(1, highest + 1, (40, width))
    matrix = values * (rng.random((40, width)) < share)
    block = fastest_layout(block_of(matrix, sparse, device))
    assert block.describe() == layout
    for rows in (np.arange(40), np.array([3, 4, 5]), np.array([0, 39]), np.arange(0)):
        np.testing.assert_array_equal(on_host(block.take(rows).to_dense()), matrix[rows])
        np.testing.assert_array_equal(on_host(subset(block, rows).to_dense()), matrix[rows])


@pytest.mark.parametrize("width", [512, 2048])
def test_level_bits_bound_what_rows_share_and_are_alike_on_both_devices(width, device):
    counts = families_of_counts(np.random.default_rng(0), 60, 300, 40, 9).astype(np.uint32)
    counts[:2, 0] = 70_000, 3000
    matrix = block_of(counts, True, device).to_csr()
    levels = level_bits(matrix, width)
    lost = on_host(losses(levels))[np.argsort(on_host(levels.order))]
    bits = on_host(levels.to_dense()).astype(int)
    shared = np.minimum(counts[:, None], counts).sum(axis=2)
    slack = bits @ bits.T + np.minimum(lost[:, None], lost) - shared
    assert slack.min() == 0
    assert np.median(slack) < 2 * np.median(counts.sum(axis=1)) ** 2 / width
    np.testing.assert_array_equal(level_bits(matrix.moved(gpu=False), width).to_dense(), bits)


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
