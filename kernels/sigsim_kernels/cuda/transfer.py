"""Copy host arrays to the GPU in pinned pieces, on streams of their own.

Only the calling thread waits for a copy, so other threads' kernels run meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import cupyx
import numpy as np

from sigsim_kernels.arrays import Array

PIECE_BYTES = 1 << 22
SMALLEST_BYTES = 1 << 20  # below this, CuPy's own copy is as fast
BUFFERS = 2  # one is filled while the other is sent
HOST_MEMORY = 1  # cudaMemoryTypeHost


class _Channel:
    """A stream, and pinned buffers with the events that say when each was last sent."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._buffers = cupyx.empty_pinned((BUFFERS, PIECE_BYTES), np.uint8)
        self._sent = [cupy.cuda.Event(disable_timing=True) for _ in range(BUFFERS)]

    def send(self, pinned: np.ndarray, address: int) -> None:
        runtime = cupy.cuda.runtime
        arguments = address, pinned.ctypes.data, pinned.nbytes, runtime.memcpyHostToDevice
        runtime.memcpyAsync(*arguments, self.stream.ptr)

    def send_in_pieces(self, array: np.ndarray, address: int) -> None:
        for number, piece in enumerate(_pieces(array)):
            buffer, sent = self._buffers[number % BUFFERS], self._sent[number % BUFFERS]
            sent.synchronize()
            staged = buffer[: piece.nbytes].view(piece.dtype).reshape(piece.shape)
            np.copyto(staged, piece)
            self.send(staged, address)
            sent.record(self.stream)
            address += piece.nbytes


_idle: defaultdict[int, list[_Channel]] = defaultdict(list)  # by GPU


def to_gpu(array: Array) -> Array:
    """The copy is complete on return."""
    if (
        not isinstance(array, np.ndarray)
        or array.nbytes < SMALLEST_BYTES
        or not array.dtype.isnative
    ):
        return cupy.asarray(array)
    if (
        array.ndim == 2
        and min(array.shape) > 1
        and 0 < array.strides[0] == array.itemsize < abs(array.strides[1])
    ):
        return to_gpu(array.T).T  # the GPU transposes far faster
    copy = cupy.empty(array.shape, array.dtype)
    with _channel() as channel:
        # A kernel that is still queued may have been the last user of this memory.
        channel.stream.wait_event(cupy.cuda.get_current_stream().record())
        send = channel.send if _is_pinned(array) else channel.send_in_pieces
        send(array, copy.data.ptr)
    return copy


@contextmanager
def _channel() -> Iterator[_Channel]:
    idle = _idle[cupy.cuda.runtime.getDevice()]
    try:
        channel = idle.pop()
    except IndexError:
        channel = _Channel()
    try:
        yield channel
    finally:
        channel.stream.synchronize()
        idle.append(channel)


def _is_pinned(array: np.ndarray) -> bool:
    """And contiguous, so that it can be sent as it is."""
    ends = array.ctypes.data, array.ctypes.data + array.nbytes - 1
    attributes = cupy.cuda.runtime.pointerGetAttributes
    return array.flags.c_contiguous and all(attributes(end).type == HOST_MEMORY for end in ends)


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views that fit a buffer, in C order."""
    rows = PIECE_BYTES // (array.nbytes // len(array))
    for start in range(0, len(array), max(1, rows)):
        yield from [array[start : start + rows]] if rows else _pieces(array[start])
