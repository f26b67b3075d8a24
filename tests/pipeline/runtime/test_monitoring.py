"""What the dashboard and Prometheus get."""

from urllib.request import urlopen

import numpy as np
import pandas as pd
import psutil
from dask.utils import key_split
from distributed import get_task_stream, span
from prometheus_client.parser import text_string_to_metric_families

import reference
import sigsim
from processes import ANY_PORT, is_alive, wait_until
from sigsim.table.placement import even_holders

ROWS = reference.families_of_bits(np.random.default_rng(0), 1000, 64)


def listening():
    ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in filter(is_alive, ours) for each in process.net_connections()]
    return {each.laddr for each in sockets if each.status == "LISTEN"}


def test_stages_and_rates_show_on_a_cluster_that_only_this_machine_reaches(device, monkeypatch):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 10)

    def scraped():
        text = urlopen(client.dashboard_link.replace("status", "metrics")).read().decode()
        samples = [
            each for family in text_string_to_metric_families(text) for each in family.samples
        ]
        return pd.DataFrame(samples).groupby("name")["value"].sum()

    before = listening()
    with sigsim.connect(workers=2, device=device, **ANY_PORT) as client:
        library = sigsim.from_array(ROWS, partition_rows=50)
        with get_task_stream(client) as stream, span("mine"):
            library.search(ROWS[:7])
        stages = {"read", "encode", "score", "merge"}
        assert stages <= {key_split(task["key"]) for task in stream.data}
        library.persist().search(ROWS[:2])
        with span("mine"):
            sigsim.ml.knn(sigsim.from_array(ROWS[:20]), k=2)
        library.score(ROWS[:1]).compute()
        scheduler = client.cluster.scheduler
        spans = scheduler.extensions["spans"].spans_search_by_name
        assert {("mine", name) for name in (*stages, "join")} | {("score",)} <= set(spans)

        pairs = 1000 * (7 + 2 + 1) + 20 * 20
        wait_until(lambda: scraped()["sigsim_scored_pairs_total"] == pairs)
        totals = scraped()
        assert totals["sigsim_scored_rows_total"] == 3 * 1000 + 2 * 20
        assert totals["sigsim_pairs_per_second"] >= totals["sigsim_rows_per_second"] > 0
        workers = client.scheduler_info()["workers"].values()
        assert sum(worker["metrics"]["scored_pairs"] for worker in workers) == pairs
        fine = dict(scheduler.cumulative_worker_metrics).items()
        assert sum(value for key, value in fine if key[-3:] == ("score", "scored", "pairs")) > 0

        assert {ip for ip, _ in listening() - before} == {"127.0.0.1"}


def test_the_performance_report_opens_without_a_network(command, tmp_path):
    np.save("a.npy", ROWS)
    options = "--partition-rows 100 --device cpu --dashboard-address 0"
    status, _, log = command(f"neighbors a.npy -o a.csv --performance-report a.html {options}")
    assert (status, "dashboard at http://127.0.0.1:" in log) == (0, True)
    page = (tmp_path / "a.html").read_text()
    assert all(words in page for words in ("Dask Performance Report", '"encode"', '"score"'))
    assert '<script type="text/javascript" src=' not in page


def test_blocks_move_only_to_even_out_the_workers():
    two = {"a": 100, "b": 100}
    assert even_holders("abab", [5] * 4, two) == list("abab")
    assert even_holders("aba", [5] * 3, two) == list("aba")
    assert even_holders("b", [5], two) == ["b"]
    assert even_holders("aaaa", [5] * 4, two) == list("aabb")
    assert even_holders("aaaa", [9, 3, 3, 3], two) == list("abbb")
    assert even_holders("aaaa", [5] * 4, {"a": 100, "b": 300}) == list("abbb")
    assert sorted(even_holders(["", "gone"], [5, 5], two)) == ["a", "b"]
