"""Search a `.sigs` library that is not resident, beside `cudf.read_parquet` on the same folder.

The library takes 7 GB in the temporary folder. Both sides read it from the system's cache.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cudf
import cupy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import baselines
import recombine
import sigsim
from card import run_cases
from harness import report, timed

K = 10
PREFIX = "ZINC"
FIRST_ID = 10**9


def read_with_cudf(sources: list[list[str]]) -> int:
    rows = sum(len(cudf.read_parquet(source)) for source in sources)
    cupy.cuda.Device().synchronize()
    return rows


def not_resident(parents: np.ndarray, rows: int) -> None:
    print(f"One query over a library of {rows:,} rows with text ids")
    numbers = pa.array(FIRST_ID + np.arange(rows)).cast(pa.string())
    ids = pc.binary_join_element_wise(PREFIX, numbers, "")
    query = recombine.queries(parents, 1)
    with TemporaryDirectory() as folder:
        path, start = Path(folder, "library.sigs"), time.perf_counter()
        recombine.library(parents, rows, ids).write(path)
        report("making and writing the rows, once", time.perf_counter() - start, "s")
        files = sorted(path.glob("*.parquet"))
        report("on disk", sum(file.stat().st_size for file in files) / rows, "bytes/row")
        hits, seconds = timed(lambda: sigsim.read(path, device="gpu").search(query, k=K), 7)
        report("sigsim: open, verify, decode and search", 1000 * seconds, "ms")
        report("sigsim", rows / seconds, "rows/s")
        # A cuDF column cannot hold this many bytes, so it reads several files at a time.
        peer = []
        for step in (1, 8):
            groups = [list(map(str, files[n : n + step])) for n in range(0, len(files), step)]
            found, peer_seconds = timed(partial(read_with_cudf, groups), 5)
            assert found == rows
            report(f"cudf.read_parquet, {step} files a call", rows / peer_seconds, "rows/s")
            peer.append(peer_seconds)
    report("sigsim's rate over cuDF's best", min(peer) / seconds, "times", at_least=0.6)
    positions = hits["target_id"].str.removeprefix(PREFIX).astype(np.int64) - FIRST_ID
    blocks = recombine.block_makers(parents, rows)
    expected = baselines.popcount_search(blocks, {0: query[0]}, K)
    baselines.check(hits.assign(target_id=positions), expected)


if __name__ == "__main__":
    wanted = "real 1024-bit fingerprints, such as an FPS file"
    cases = {"search": (not_resident, 50_000_000)}
    sys.exit(run_cases(cases, __doc__, wanted, recombine.read_parents))
