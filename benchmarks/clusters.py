"""What a second CPU worker gains, and what the scheduler costs for 1,000 partitions."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import sigsim
from harness import begin, in_folder, report, timed, timed_once

K = 10
OCTETS = 128
PARTITIONS = 1000
ONE_CORE = {"device": "cpu", "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}


def random_rows(count: int, seed: int) -> np.ndarray:
    """With one bit in eight set."""
    octets = np.random.default_rng(seed).integers(0, 256, (3, count, OCTETS), np.uint8)
    return np.bitwise_and.reduce(octets)


def save(rows: np.ndarray, folder: Path, files: int) -> Path:
    folder.mkdir()
    for number, some in enumerate(np.split(rows, files)):
        buffers = [None, pa.py_buffer(some.ravel())]
        bits = pa.Array.from_buffers(pa.binary(OCTETS), len(some), buffers)
        pq.write_table(pa.table({"fp": bits}), folder / f"{number}.parquet")
    return folder


def check(hits: pd.DataFrame, rows: np.ndarray, queries: np.ndarray) -> None:
    """The first four queries."""
    words = rows.view(np.uint64)
    for number, query in enumerate(queries[:4].view(np.uint64)):
        shared, either = (np.bitwise_count(each).sum(1) for each in (words & query, words | query))
        best = np.argsort(-shared.astype(float) / either, kind="stable")[:K]
        own = hits[hits["query_id"] == number]
        np.testing.assert_array_equal(own["target_id"], best)
        np.testing.assert_array_equal(own["score"], (shared / either)[best])


def scaling(folder: Path, count: int) -> None:
    rows, queries = random_rows(count, 0), random_rows(1024, 1)
    path, seconds = save(rows, folder / "large", 16), {}
    begin(f"{len(queries):,} queries over {len(rows):,} rows of random bits in 16 files")
    for workers, place in ((1, "One worker"), (2, "Two workers")):
        with sigsim.connect(workers=workers, **ONE_CORE):
            library = sigsim.read(path, kind="packed", device="cpu")
            for name, table in (("from files", library), ("resident", library.persist())):
                hits, seconds[name, workers] = timed(partial(table.search, queries, k=K), 3)
                report(f"{place}: {name}", seconds[name, workers], "s")
                check(hits, rows, queries)
    for name in ("from files", "resident"):
        report(f"The gain: {name}", seconds[name, 1] / seconds[name, 2], "times")


def overhead(folder: Path, count: int) -> None:
    rows, query = random_rows(count, 0), random_rows(1, 1)
    path = save(rows, folder / "small", PARTITIONS)
    begin(f"One query over {PARTITIONS:,} files of {count // PARTITIONS} rows")

    def measure(place: str) -> float:
        library = sigsim.read(path, kind="packed", device="cpu")
        assert library.npartitions == PARTITIONS
        hits, streamed = timed(partial(library.search, query, k=K), 3)
        report(f"{place}: from files", streamed, "s")
        check(hits, rows, query)
        resident, seconds = timed_once(library.persist)
        report(f"{place}: `persist()`", seconds, "s")
        again, seconds = timed(partial(resident.search, query, k=K), 7)
        report(f"{place}: resident", seconds, "s")
        assert again.equals(hits)
        return streamed

    alone = measure("In process")
    with sigsim.connect(workers=2, **ONE_CORE):
        cost = measure("Two workers") - alone
    report("The cluster's cost for each partition", cost / PARTITIONS, "s")


CASES = {
    "scaling": (in_folder(scaling), 1_600_000),
    "overhead": (in_folder(overhead), 100 * PARTITIONS),
}
