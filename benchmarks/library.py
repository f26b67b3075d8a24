"""Search a `.sigs` library that is not resident, beside `cudf.read_parquet` on the same folder.

The library takes 7 GB in the temporary folder. Both sides read it from the system's cache.
"""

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
from card import release
from harness import begin, report, timed, timed_once
from molecules import Molecules

K = 10
PREFIX = "ZINC"
FIRST_ID = 10**9


def read_with_cudf(sources: list[list[str]]) -> int:
    rows = sum(len(cudf.read_parquet(source)) for source in sources)
    cupy.cuda.Device().synchronize()
    return rows


def not_resident(molecules: Molecules, rows: int) -> None:
    parents = molecules.words()
    begin(f"One query over a library of {rows:,} rows with text ids")
    numbers = pa.array(FIRST_ID + np.arange(rows)).cast(pa.string())
    ids = pc.binary_join_element_wise(PREFIX, numbers, "")
    query = recombine.queries(parents, 1)
    with TemporaryDirectory() as folder:
        path = Path(folder, "library.sigs")
        seconds = timed_once(partial(recombine.library(parents, rows, ids=ids).write, path))[1]
        report("Making and writing the rows", seconds, "s")
        files = sorted(path.glob("*.parquet"))
        report("On disk", sum(file.stat().st_size for file in files) / rows, "bytes a row")
        hits, seconds = timed(lambda: sigsim.read(path, device="gpu").search(query, k=K), 7)
        report("sigsim, from the files", rows / seconds, "rows/s")
        report("sigsim, from the files: a call", seconds, "s")
        loading = timed(lambda: len(sigsim.read(path, device="gpu").persist()), 1)[1]
        report("sigsim, from the files: `persist()`", loading, "s")
        release()
        # A cuDF column cannot hold this many bytes, so it reads several files at a time.
        peer = []
        for step in (1, 8):
            groups = [list(map(str, files[n : n + step])) for n in range(0, len(files), step)]
            found, peer_seconds = timed(partial(read_with_cudf, groups), 5)
            assert found == rows
            report(
                f"`cudf.read_parquet` alone: by {step} of the files", rows / peer_seconds, "rows/s"
            )
            peer.append(peer_seconds)
    report("sigsim's rate over the better of those", min(peer) / seconds, "times", at_least=0.6)
    positions = hits["target_id"].str.removeprefix(PREFIX).astype(np.int64) - FIRST_ID
    blocks = recombine.block_makers(parents, rows)
    expected = baselines.popcount_search(blocks, {0: query[0]}, K)
    baselines.check(hits.assign(target_id=positions), expected)


CASES = {"search": (not_resident, 50_000_000)}
