"""Show Dask the size of CuPy's sparse matrices. It takes one for 56 bytes, and never spills it."""

import sys
from functools import cache
from typing import Any

from dask.sizeof import sizeof

from sigsim.runtime.engine import active_client


@cache
def measure_sparse_blocks() -> None:
    """In this process."""
    from cupyx.scipy.sparse import csr_matrix

    sizeof.register(csr_matrix, _sparse_bytes)
    if dispatch := sys.modules.get("dask_cuda.is_device_object"):
        dispatch.is_device_object.register(csr_matrix, lambda matrix: True)


def measure_sparse_blocks_on_workers() -> None:
    """On later ones too, and on those that only receive such blocks."""
    if client := active_client():
        from distributed import WorkerPlugin

        class MeasureSparseBlocks(WorkerPlugin):
            name, idempotent = "sigsim-sparse-sizes", True

            def setup(self, worker: Any) -> None:
                measure_sparse_blocks()

        client.register_plugin(MeasureSparseBlocks())


def _sparse_bytes(matrix: Any) -> int:
    return sum(array.nbytes for array in (matrix.data, matrix.indices, matrix.indptr))
