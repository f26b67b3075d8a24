"""Jobs on dask-cuda, with cuDF reading the Parquet."""

import json
from importlib import import_module

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sigsim
from processes import ANY_PORT
from reference import assert_same
from sigsim.steps.searching import Neighbors

pytestmark = pytest.mark.gpu

FILES, FILE_ROWS, LIMIT = 16, 100_000, 50_000_000
JOB = """
dashboard-address = 0
report = "report.json"
[steps.search]
library = "table"
queries = "table/0.parquet"
query-where = "id < 100"
kind = "packed"
output = "hits.parquet"
"""


@pytest.fixture
def expected(tmp_path, cudf):
    """Of a table that is four times the LIMIT."""
    pytest.importorskip("dask_cuda", reason="needs dask-cuda")
    (tmp_path / "table").mkdir()
    (tmp_path / "job.toml").write_text(JOB)
    random = np.random.default_rng(0)
    octets = np.bitwise_and(*random.integers(0, 256, (2, FILES, FILE_ROWS, 128), np.uint8))
    assert octets.nbytes > 4 * LIMIT
    for number, rows in enumerate(octets):
        bits = pa.Array.from_buffers(pa.binary(128), FILE_ROWS, [None, pa.py_buffer(rows.ravel())])
        ids = np.arange(FILE_ROWS) + number * FILE_ROWS
        pq.write_table(pa.table({"id": ids, "fp": bits}), tmp_path / "table" / f"{number}.parquet")
    rows = octets.reshape(-1, 128)
    return sigsim.from_array(rows, kind="packed", device="cpu").search(rows[:100])


def worker_pools():
    def facts(dask_worker):
        resource = import_module("rmm.mr").get_current_device_resource()
        return type(resource).__name__

    from distributed import default_client

    return list(default_client().run(facts).values())


@pytest.mark.parametrize(
    ("options", "pools"),
    [
        ("", ["CudaAsyncMemoryResource"]),
        (f"--device-memory-limit {LIMIT} --rmm-pool-size 1GB", ["PoolMemoryResource"]),
        ("--rmm-pool-size 0 --workers 1", ["CudaMemoryResource"]),
        ("--workers 2", None),
    ],
)
def test_every_kind_of_cluster_gives_the_cpus_hits(
    options, pools, expected, command, monkeypatch, tmp_path
):
    seen, run = [], Neighbors._run

    def watched(step, checkpoints):
        run(step, checkpoints)
        assert step.rejects.tables[0].device.cudf
        seen.extend(worker_pools())

    monkeypatch.setattr(Neighbors, "_run", watched)
    status, _, log = command(f"run job.toml {options}")
    assert status == 0, log
    assert_same(pq.read_table("hits.parquet").to_pandas(), expected)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["device"], report["cluster"]["workers"]) == ("gpu", len(seen))
    if pools:
        assert set(seen) == set(pools)
    else:
        assert len(seen) == 2


def test_a_resident_table_of_four_times_the_limit_spills(expected, tmp_path):
    with sigsim.connect(workers=1, device_memory_limit=LIMIT, **ANY_PORT) as client:
        library = sigsim.read(tmp_path / "table", kind="packed").persist()
        assert_same(library.search(library.where("id < 100")), expected)
        (spilled,) = client.run(lambda dask_worker: len(dask_worker.data.host)).values()
        assert spilled >= 3 * FILES // 4
        assert len(library._table.source._groups) == FILES  # so no task needs all of it at once
