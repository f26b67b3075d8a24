"""Commands on clusters of real processes, and what goes wrong with those."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import contextmanager

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import reference
import sigsim
from processes import ANY_PORT, killer, read_until, start, wait_until
from reference import assert_same

NEIGHBORS = "neighbors a.parquet -k 3 --partition-rows 50 -o hits.parquet --report report.json"


@pytest.fixture
def expected(deliver, counts):
    deliver("a.parquet", 0, 1200)
    return reference.without_self(reference.scores(counts, counts), k=3)


@contextmanager
def others_cluster(workers, **options):
    """Not the default client, so that a command has to find it."""
    options |= {"threads_per_worker": 1, "silence_logs": 50, **ANY_PORT}
    with (
        LocalCluster(n_workers=workers, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_worker_killed_in_mid_search_changes_no_hit(
    command, expected, tmp_path, device, monkeypatch
):
    monkeypatch.setattr("sigsim.search.plan.ROWS_READ_A_QUERY", 0)  # so that it takes many tasks
    (tmp_path / "job.toml").write_text(
        "scheduler = 'scheduler.json'\n[steps.search]\nlibrary = 'a.parquet'\nk = 3\n"
        "queries = 'a.parquet'\nquery-where = 'id < 200'\npartition-rows = 50\noutput = 'a.csv'"
    )
    with others_cluster(2) as client:
        client.write_scheduler_file("scheduler.json")
        lines = [
            f"{NEIGHBORS} --scheduler {client.scheduler.address}",
            "run job.toml --report report.json",
        ]
        for number, line in enumerate(lines):
            client.wait_for_workers(2)
            client.register_plugin(killer(tmp_path / f"killed-{number}", "score", 5), name="killer")
            status, _, log = command(f"{line} --device {device}")
            assert (status, "has left; what it held is made again" in log) == (0, True), log
            cluster = json.loads((tmp_path / "report.json").read_text())["cluster"]
            assert (cluster["workers"], cluster["workers_lost"]) == (2, 1)
        assert_same(pd.read_parquet("hits.parquet"), expected)
        alone = sigsim.read("a.parquet", device="cpu")
        assert_same(
            pd.read_csv("a.csv", float_precision="round_trip"),
            alone.search(alone.where("id < 200"), k=3),
        )

        def forget_sigsim():
            sys.modules["sigsim"] = None

        lacking = sorted(client.nthreads())[:1]
        client.run(forget_sigsim, workers=lacking)
        status, _, log = command(lines[0])
        assert (status, f"the worker {lacking[0]} has no sigsim; install" in log) == (2, True)


def test_resident_blocks_are_spread_evenly_and_again_after_a_kill(counts, device):
    def shares():
        holders = client.who_has(library._table.source._futures).values()
        return sorted(pd.Series([each for all in holders for each in all]).value_counts())

    queries, rows = counts[::100], counts > 0  # as bits, all partitions have one size
    expected = reference.hits(reference.scores(rows, queries), k=5)
    with sigsim.connect(workers=2, device=device, **ANY_PORT) as client:
        first, second = sorted(client.nthreads())
        with dask.annotate(workers=[first], allow_other_workers=True):
            library = sigsim.from_array(rows, partition_rows=100).persist()
        assert shares() == [6, 6]
        assert_same(library.search(queries, k=5), expected)
        os.kill(client.run(os.getpid)[second], signal.SIGKILL)
        assert_same(library.search(queries, k=5), expected)
        wait_until(lambda: len(set(client.nthreads()) - {second}) == 2)  # its nanny starts another
        wait_until(lambda: library.search(queries, k=5).equals(expected) and shares() == [6, 6])


@pytest.mark.parametrize("name", ["late.json", "run/late"])
def test_a_scheduler_file_is_awaited_where_it_was_typed(name, command, deliver, tmp_path):
    deliver("jobs/a.parquet", 0, 5)
    (tmp_path / "jobs" / "a.toml").write_text(
        "[steps.neighbors]\nlibrary = 'a.parquet'\noutput = 'a.csv'"
    )
    status, _, log = command(f"run jobs/a.toml --cluster-timeout 0.1 --scheduler {name}")
    assert (status, f"{tmp_path / name} has not appeared" in log) == (1, True)


def test_a_cluster_that_is_not_there_fails_in_bounded_time(command, deliver, tmp_path):
    deliver("a.parquet", 0, 5)

    def failure(scheduler):
        begun = time.monotonic()
        status, _, log = command(f"{NEIGHBORS} --cluster-timeout 0.5 --scheduler {scheduler}")
        assert time.monotonic() - begun < 30
        assert json.loads((tmp_path / "report.json").read_text())["error"] in log
        assert log.count("\n") == 1, log
        return status, log

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        for _ in ("refusing", "listening, but no scheduler"):
            status, log = failure(address)
            assert (status, f"no Dask scheduler answers at {address}" in log) == (1, True)
            silent.listen()
    status, log = failure("late.json")
    assert (status, "late.json has not appeared" in log) == (1, True)
    status, log = failure("./a.parquet")
    assert (status, "is no scheduler file" in log) == (2, True)
    with others_cluster(0) as client:
        status, log = failure(client.scheduler.address)
        assert (status, "has had no workers for 0.5 s" in log) == (1, True)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.1", 0))
        astray = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with others_cluster(1, processes=False, protocol="tcp", contact_address=astray) as client:
            status, log = failure(client.scheduler.address)
            assert (status, f"cannot reach the worker {astray}" in log) == (1, True)


@pytest.mark.parametrize("lost", ["workers", "memory", "scheduler"])
def test_a_cluster_that_is_lost_in_mid_run_fails_it(lost, deliver, tmp_path):
    deliver("a.parquet", 0, 1200)
    with others_cluster(1) as client:
        line = NEIGHBORS.replace("50", "1").split()
        options = "--scheduler", client.scheduler.address, "--cluster-timeout=2", "--device=cpu"
        process = start(*line, *options, cwd=tmp_path)
        read_until(process, "dashboard at")
        wait_until(lambda: client.cluster.scheduler.tasks)
        if lost == "memory":
            client.run(
                lambda dask_worker: setattr(
                    dask_worker.memory_manager, "memory_pause_fraction", 1e-9
                )
            )
        else:
            client.cluster.scale(0) if lost == "workers" else client.cluster.close()
        log = process.communicate(timeout=60)[1]
    messages = {"workers": "had no workers for 2 s", "memory": "have been paused for 2 s"}
    message = messages.get(lost, "the cluster was lost")
    assert (process.returncode, message in log, "Traceback" in log) == (1, True, False), log
    assert not list(tmp_path.glob("*hits*"))


def test_memory_options_reach_a_new_cluster(command, expected, monkeypatch, tmp_path):
    seen = {}

    def look(self, checkpoints):
        from distributed import default_client

        (worker,) = default_client().scheduler_info()["workers"].values()
        seen.update(worker)

    monkeypatch.setattr("sigsim.steps.searching.Neighbors._run", look)
    options = "--memory-limit 2GB --local-directory spill --device-memory-limit 0.5 --workers 1"
    status, _, log = command(f"{NEIGHBORS} {options} --device cpu --dashboard-address 0")
    assert (status, "the CPU has no use for device_memory_limit" in log) == (0, True)
    assert seen["memory_limit"] == 2e9
    assert seen["local_directory"].startswith(str(tmp_path / "spill"))
