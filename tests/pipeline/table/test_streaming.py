import dask.array as da
import numpy as np
import pytest

import reference
import sigsim
from reference import assert_same
from sigsim_kernels.search import find_hits


def test_nothing_is_read_until_needed_and_nothing_after_persist(device):
    reads = []

    def block(values):
        reads.append(len(values))
        return values

    array = da.eye(6, chunks=6).rechunk((2, 6)).map_blocks(block, meta=np.empty((0, 0)))
    library = sigsim.from_array(array, device=device).where("id > 0")
    assert "uncounted rows, width 6" in repr(library)
    assert not reads
    resident = library.persist()
    assert len(resident.search(np.ones(6))) == len(resident) == 5
    assert reads == [2, 2, 2]


@pytest.mark.gpu
def test_a_table_larger_than_gpu_memory_streams_through():
    import cupy

    words = np.random.default_rng(0).integers(2**63, size=(4_000_000, 16))  # 512 MB
    library = sigsim.from_array(words, kind="packed", device="gpu", partition_rows=100_000)
    expected = sigsim.from_array(words, kind="packed", device="cpu").search(words[-2:])
    small_gpu = cupy.cuda.MemoryPool()
    small_gpu.set_limit(100 * 2**20)
    with cupy.cuda.using_allocator(small_gpu.malloc):
        assert_same(library.search(words[-2:]), expected)
        with pytest.raises(sigsim.ResultTooLargeError, match=r"without persist\(\)"):
            library.persist()


@pytest.mark.gpu
def test_the_threads_that_read_files_use_the_callers_allocator(tmp_path):
    import cupy

    words = np.random.default_rng(0).integers(2**63, size=(2_000_000, 16))  # 256 MB
    np.save(tmp_path / "a.npy", words)
    library = sigsim.read(tmp_path / "a.npy", kind="packed", device="gpu", partition_rows=50_000)
    expected = sigsim.from_array(words, kind="packed", device="cpu").search(words[-2:])
    small_gpu = cupy.cuda.MemoryPool()
    small_gpu.set_limit(200 * 2**20)
    with cupy.cuda.using_allocator(small_gpu.malloc):
        assert_same(library.search(words[-2:]), expected)
        with pytest.raises(sigsim.ResultTooLargeError):
            library.persist()


def test_many_queries_meet_many_small_partitions_together(device, monkeypatch):
    monkeypatch.setattr("sigsim.search.plan.thread_count", lambda: 2)
    searched = []
    monkeypatch.setattr(
        "sigsim.search.hits.find_hits",
        lambda blocks, *more: searched.append(blocks.rows) or find_hits(blocks, *more),
    )
    rows = reference.families_of_bits(np.random.default_rng(0), 600, 64)
    library = sigsim.from_array(rows, device=device, partition_rows=100)
    for count, groups in ((2, [100] * 6), (300, [600])):
        searched.clear()
        expected = reference.hits(reference.bit_scores(rows, rows[:count]))
        assert_same(library.search(rows[:count]), expected)
        assert searched == groups
