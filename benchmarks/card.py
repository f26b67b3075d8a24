"""The GPU's memory."""

import gc
import sys

import cupy

from harness import host_gigabytes


def gpu_gigabytes() -> float:
    """All that is in use on the card. CuPy's pool gives nothing back, so this is near the peak."""
    free, total = cupy.cuda.Device().mem_info
    return (total - free) / 1e9


def host_and_gpu_gigabytes() -> list[float]:
    return [*host_gigabytes(), gpu_gigabytes()]


def release() -> None:
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
