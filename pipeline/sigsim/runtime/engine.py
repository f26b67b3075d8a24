"""Run tasks on the active Dask client, or else on Dask's local scheduler."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from sigsim.runtime.progress import busy, task_progress

if TYPE_CHECKING:
    from distributed import Client

MOST_GPU_THREADS = 4
GPU_BYTES_A_THREAD = 4 << 30  # that are free; several times what a partition needs


def active_client() -> "Client | None":
    if "distributed" not in sys.modules:  # then there is none, and the import is slow
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None


def this_worker() -> Any:
    """Within a cluster's task; otherwise None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def worker_count() -> int:
    client = active_client()
    return max(1, len(client.nthreads())) if client else 1


def thread_count() -> int:
    """About how many tasks run at once."""
    client = active_client()
    return max(1, sum(client.nthreads().values())) if client else CPU_COUNT


def compute(
    tasks: Sequence[Delayed], *, gpu: bool, host_bound: bool = False, to_host: bool = False
) -> tuple[Any, ...]:
    """Where a task fails, local ones have all stopped.

    host_bound: they read or write files, or copy from the host's memory to the GPU.
    to_host: nothing that they make stays on the GPU.
    """
    if active_client():
        with busy("compute"):
            return dask.compute(*tasks)
    with task_progress():
        return _compute_here(tasks, gpu, host_bound, to_host)


def _compute_here(
    tasks: Sequence[Delayed], gpu: bool, host_bound: bool, to_host: bool
) -> tuple[Any, ...]:
    if dask.config.get("scheduler", None):
        return dask.compute(*tasks)
    if not host_bound:
        # One task at a time on a local GPU: that is what bounds its memory.
        return dask.compute(*tasks, scheduler="sync" if gpu else None)
    threads = dask.config.get("num_workers", None) or CPU_COUNT
    with (
        _reused_gpu_memory() if gpu and to_host else nullcontext(),
        _gpu_threads(threads) if gpu else ThreadPoolExecutor(threads) as pool,
    ):
        return dask.compute(*tasks, scheduler="threads", pool=pool)


def _reused_gpu_memory() -> AbstractContextManager[None]:
    """Importing cuDF takes CuPy's pool away, and each free then waits for every stream's copies."""
    from sigsim_kernels.cuda.launch import scratch_memory

    return scratch_memory() if "cudf" in sys.modules else nullcontext()


def _gpu_threads(most: int) -> ThreadPoolExecutor:
    """A few, so that one partition is read or copied while another is scored."""
    import cupy

    # These belong to the calling thread.
    card, stream = cupy.cuda.Device(), cupy.cuda.get_current_stream()
    allocating: Callable[[], Any] = nullcontext
    with ThreadPoolExecutor(1) as other:
        # Only if it is the caller's own: cuDF cannot be imported while one is in use.
        if (allocator := cupy.cuda.get_allocator()) != other.submit(
            cupy.cuda.get_allocator
        ).result():
            allocating = partial(cupy.cuda.using_allocator, allocator)

    class Pool(ThreadPoolExecutor):
        def submit(self, function: Callable[..., Any], /, *given: Any, **named: Any) -> Future:
            def run() -> Any:
                with cupy.cuda.Device(card.id), stream, allocating():
                    return function(*given, **named)

            return super().submit(run)

    return Pool(max(1, min(most, MOST_GPU_THREADS, card.mem_info[0] // GPU_BYTES_A_THREAD)))
