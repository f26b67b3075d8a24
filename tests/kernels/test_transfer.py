"""Copies from the host, in pinned pieces."""

import numpy as np
import pytest

import sigsim
from reference import METRICS, assert_same, metric_options

pytestmark = pytest.mark.gpu


def pinned(array):
    import cupyx

    copy = cupyx.empty_like_pinned(array)
    copy[...] = array
    return copy


@pytest.mark.parametrize("memory", [np.asarray, pinned])
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a[1:],
        lambda a: a[::-2, 3:-1],
        lambda a: a.T,
        lambda a: a.T[5:600],
        lambda a: a.ravel()[::2],
        lambda a: a.ravel()[: 2 * 2_500_001].reshape(2, -1),  # a row is longer than a buffer
        lambda a: np.broadcast_to(a[0], a.shape),
    ],
)
def test_any_view_arrives_whole(view, memory):
    from sigsim_kernels.cuda.transfer import to_gpu

    array = view(memory(np.arange(5003 * 1021, dtype=np.int32).reshape(5003, 1021)))
    np.testing.assert_array_equal(to_gpu(array).get(), array)


def test_pinned_memory_is_recognised():
    from sigsim_kernels.cuda.transfer import _is_pinned

    assert _is_pinned(pinned(np.ones(1000))[3:])
    assert not _is_pinned(np.ones(1000))


@pytest.mark.parametrize("memory", [np.asarray, pinned, np.asfortranarray])
def test_every_metric_streams_through_the_same_few_buffers(memory, monkeypatch):
    monkeypatch.setattr("sigsim_kernels.cuda.transfer._idle", {0: (channels := [])})
    rows = np.random.default_rng(0).random((30_011, 200), np.float32)
    streamed = sigsim.from_array(memory(rows), device="gpu", partition_rows=1999)
    on_cpu = sigsim.from_array(rows, device="cpu").persist()
    for options in (*map(metric_options, METRICS), {"metric": "xcorr", "max_lag": 9}):
        assert_same(streamed.search(rows[-2:], **options), on_cpu.search(rows[-2:], **options))
    assert 1 <= len(channels) <= 4
