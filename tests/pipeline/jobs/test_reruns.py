"""Skipping, resuming, kills, and runs at the same time."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time

import dask
import numpy as np
import pandas as pd
import psutil
import pytest

import reference
import sigsim
from processes import is_alive, read_until, start, wait_until
from reference import assert_same, columns
from sigsim.runtime.locks import locked
from sigsim.search.checkpoints import Checkpoints
from sigsim.search.hits import Request

# Each copy of the job is killed at a random file operation of one stretch, and run to its end.
KILLED_AT_RANDOM = """
import os, random, shutil, signal, sys
import dask, dask.dataframe, rich.console, sigsim.jobs.rehearsal, sigsim.steps.searching
from sigsim.cli.app import main

original, random = sys.argv[1], random.Random(0)
dask.config.set({"scheduler": "sync", "sigsim.checkpoint-seconds": 0})
sigsim.read(f"{original}/incoming/1", device="cpu").where("id < 99").neighbors()  # loads all once

def run(folder, mark, last):
    sys.argv[1:] = ["run", f"{folder}/job.toml", "--set=date=2", "--workers=0", "--device=cpu"]
    steps = []
    def step(event, arguments):
        if event.startswith(("open", "os.")) and arguments and isinstance(arguments[0], str):
            path = os.path.abspath(arguments[0])
            if path.startswith(folder) and (steps or mark in path):
                steps.append(path)
                if len(steps) > last:
                    os.kill(os.getpid(), signal.SIGKILL)
    if not os.fork():
        sys.addaudithook(step)
        main()
    return os.wait()[1]

marks = "_staging", ".draft", "part-00000001", ".pieces", "/hits/.2", "/.rejected.csv"
for copy, mark in enumerate(marks):
    shutil.copytree(original, folder := f"{original}-{copy}")
    assert run(folder, mark, random.randrange(5)) == signal.SIGKILL, mark
    assert run(folder, "", 10**9) == 0
"""


def statuses(result):
    status, report, log = result
    assert status == 0, log
    return [step["status"] for step in report["steps"]]


def test_a_night_screens_its_own_batch_alone(job, command, nightly, deliver, screened, device):
    for date, rows in enumerate([(0, 300), (300, 500), (500, 600), (0, 0)], 1):
        deliver(f"incoming/{date}/a.parquet", *rows)
    deliver("incoming/4/a.parquet", 0, 2, bad=[0, 1])
    runs = [job(nightly, f"--set date={date} --device {device}") for date in (1, 2, 3, 4)]
    assert [report["steps"][1]["queries"] for _, report, _ in runs] == [300, 200, 100, 0]
    assert pd.read_parquet("hits/1.parquet").empty
    assert_same(pd.read_parquet("hits/3.parquet"), screened(500, 600))
    assert statuses(job(None, "--set date=3")) == ["unchanged", "unchanged"]

    # An earlier night again, though the library has grown and the job has forgotten all.
    shutil.rmtree(".sigsim")
    assert statuses(job(None, "--set date=2")) == ["done", "done"]
    assert_same(pd.read_parquet("hits/2.parquet"), screened(300, 500))

    # A late file meets the nights in between, and a copy of an old one changes nothing.
    deliver("incoming/2/late.parquet", 600, 650)
    shutil.copy("incoming/1/a.parquet", "incoming/2/copy.parquet")
    assert job(None, "--set date=2")[1]["steps"][0]["batches"] == [2, 4]
    assert_same(
        pd.read_parquet("hits/2.parquet"),
        pd.concat([screened(300, 500), screened(600, 650)], ignore_index=True),
    )
    assert columns(sigsim.read("library.sigs"))["id"] == list(range(650))
    assert "has no batch 5; its last is 4" in command("search library.sigs --batches 5")[2]
    assert "needs one .sigs library" in command("search incoming/1 --batches 1")[2]


def test_a_step_runs_again_when_anything_that_it_depends_on_changes(job, deliver, tmp_path):
    text = """
        [variables]
        k = 2
        [steps.build]
        inputs = "data"
        output = "data/a.sigs"
        overwrite = true
        [steps.search]
        library = "data/a.sigs"
        queries = "q.parquet"
        weights = "weights.txt"
        metadata = "more.csv"
        k = "${k}"
        output = "hits.csv"
    """
    deliver("data/a.parquet", 0, 30), deliver("q.parquet", 30, 35)
    (tmp_path / "weights.txt").write_text("1\n" * 64)
    (tmp_path / "more.csv").write_text("id,note\n1,x\n")
    assert statuses(job(text)) == ["done", "done"]
    assert statuses(job(None, "--device cpu --timeout 1h")) == ["unchanged", "unchanged"]
    for change in (
        lambda: deliver("q.parquet", 35, 40),
        lambda: (tmp_path / "weights.txt").write_text("2\n" * 64),
        lambda: (tmp_path / "more.csv").write_text("id,note\n1,y\n"),
        lambda: (tmp_path / "hits.csv").write_text("edited"),
        lambda: (tmp_path / "hits.csv").unlink(),
        lambda: next(tmp_path.glob(".sigsim/job/search/*.json")).parent.rename(tmp_path / "x"),
        lambda: next(tmp_path.glob(".sigsim/job/search/*.json")).write_text("{"),
    ):
        change()
        assert statuses(job()) == ["unchanged", "done"]
    for k in (3, 2):
        assert statuses(job(None, f"--set k={k}")) == ["unchanged", "done"]
        assert len(pd.read_csv("hits.csv")) == 5 * k
    assert statuses(job(None, "--force"))[0] == "done"
    deliver("data/b.parquet", 40, 50)
    assert statuses(job()) == ["done", "done"]
    shutil.rmtree("data/a.sigs")
    assert statuses(job())[0] == "done"
    assert len(sigsim.read("data/a.sigs")) == 40


def test_a_plain_build_repeats_itself_but_replaces_nothing(job, deliver, monkeypatch):
    text = """
        [steps.build]
        inputs = "a.parquet"
        output = "a.sigs"
        [steps.more]
        command = "build"
        inputs = "b.parquet"
        output = "a.sigs"
        append = true
    """
    deliver("a.parquet", 0, 30), deliver("b.parquet", 30, 35)
    with monkeypatch.context() as patch:
        patch.setattr("sigsim.jobs.state.Memory.note_done", lambda self: 1 / 0)
        assert job(text)[0] == 1
    assert statuses(job()) == statuses(job(None, "--force")) == ["done", "done"]
    assert statuses(job()) == ["unchanged", "unchanged"]
    os.chmod("a.parquet", 0o600)
    assert statuses(job()) == ["done", "unchanged"]
    deliver("a.parquet", 0, 31)
    assert "a.sigs exists; append to it, or overwrite it" in job()[2]
    assert columns(sigsim.read("a.sigs"))["id"] == list(range(35))
    deliver("a.parquet", 0, 30)
    sigsim.read("b.parquet").write("a.sigs", overwrite=True)  # no longer the job's own
    assert "a.sigs exists" in job()[2]


def test_an_overwrite_is_repeated_once_the_library_has_grown(job, deliver):
    text = """
        [steps.build]
        inputs = "0.parquet"
        output = "a.sigs"
        overwrite = true
        [steps.more]
        command = "build"
        inputs = "${date}.parquet"
        output = "a.sigs"
        append = true
    """
    for date in range(3):
        deliver(f"{date}.parquet", date, date + 1)
    job(text, "--set date=1"), job(text, "--set date=2")
    assert columns(sigsim.read("a.sigs"))["id"] == [0, 2]


def test_rejected_rows_stay_listed_when_an_append_need_not_read_them(
    job, nightly, deliver, tmp_path
):
    def rejected(date):
        report = job(nightly, f"--set date={date} --rejected bad.csv")[1]
        ids = list(pd.read_csv("bad.csv")["id"])
        assert report["steps"][0]["rows_skipped"] == len(ids)
        return ids

    deliver("incoming/1/a.parquet", 0, 10, bad=[3])
    deliver("incoming/2/a.parquet", 10, 20, bad=[15])
    assert (rejected(1), rejected(2)) == ([3], [15])
    (tmp_path / "incoming/1/a.parquet").touch()
    assert rejected(1) == [3]
    deliver("incoming/1/late.parquet", 20, 30, bad=[21])
    assert rejected(1) == [3, 21]
    deliver("incoming/1/late.parquet", 21, 22)  # mended
    assert rejected(1) == [3]


@pytest.fixture
def scored(monkeypatch):
    """The pairs that have been scored in this process."""
    pairs, find = [], Request._find

    def counting(self, queries, rows, scaled, group):
        pairs.append(len(rows) * group.rows)
        return find(self, queries, rows, scaled, group)

    monkeypatch.setattr(Request, "_find", counting)
    monkeypatch.setattr("sigsim.search.pacing.thread_count", lambda: 1)
    with dask.config.set({"sigsim.checkpoint-seconds": 0}):
        yield pairs


@pytest.fixture
def cut_short(job, monkeypatch):
    """Run a job that fails once it has saved so many pieces."""

    def run(text, options, pieces):
        save, left = Checkpoints._save, iter(range(pieces - 1))

        def failing(*arguments):
            save(*arguments)
            if next(left, None) is None:
                raise OSError("cut short")

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoints, "_save", failing)
            assert job(text, options)[1]["error"].endswith("cut short")

    return run


@pytest.mark.parametrize(
    ("line", "streamed"),
    [
        ("neighbors a.parquet -k 4", False),
        ("neighbors a.parquet --threshold 0.5", True),
        ("search a.parquet --queries q.parquet -k 150", False),
        ("search a.parquet --queries q.parquet --metric xcorr --max-lag 3", False),
    ],
)
def test_a_search_goes_on_from_its_finished_pieces(
    line, streamed, job, command, deliver, scored, cut_short, monkeypatch, tmp_path, device
):
    deliver("a.parquet", 0, 1200, bad=[5, 1150]), deliver("q.parquet", 0, 20)
    line += " --columns tag --on-error skip --partition-rows 100"
    assert command(f"{line} --device {device} -o expected.csv --rejected bad.csv")[0] == 0
    if streamed:  # several batches over a library that is too large to keep
        monkeypatch.setattr("sigsim.table.table.UNASKED_SHARE", float("inf"))
        monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 400)
    name, library, *words = line.split()
    keys = [
        f"{flag.lstrip('-')} = '{value}'"
        for flag, value in zip(words[::2], words[1::2], strict=True)
    ]
    text = "\n".join([f"[steps.{name}]", f"library = '{library}'", "output = 'hits.csv'", *keys])
    whole, options = sum(scored), f"--device {device} --rejected rejected.csv"
    scored.clear()
    for pieces in (2, 6 if streamed else 2):
        cut_short(text, options, pieces)
        assert not (tmp_path / "hits.csv").exists()
    status, report, log = job(text, options)
    assert (status, sum(scored)) == (0, whole)
    assert "are from an earlier run" in log
    assert report["steps"][0]["pieces_reused"] >= 1
    assert (tmp_path / "hits.csv").read_text() == (tmp_path / "expected.csv").read_text()
    assert_same(pd.read_csv("rejected.csv").drop(columns="step"), pd.read_csv("bad.csv"))
    assert not list(tmp_path.glob(".sigsim/**/*.pieces"))


@pytest.mark.parametrize("change", ["damage", "input", "force"])
def test_pieces_that_do_not_hold_are_made_again(
    change, job, deliver, counts, scored, cut_short, tmp_path
):
    text = "[steps.neighbors]\nlibrary = 'a.parquet'\nk = 2\noutput = 'hits.parquet'"
    deliver("a.parquet", 0, 1000)
    cut_short(text, "", 3)
    first = 200 * (change == "input")
    if change == "input":
        deliver("a.parquet", 200, 1200)
    elif change == "damage":
        (piece,) = tmp_path.glob(".sigsim/**/hits-256")
        piece.write_bytes(piece.read_bytes()[:-20] + bytes(20))
    _, report, _ = job(text, "--force" * (change == "force"))
    assert report["steps"][0]["pieces_reused"] == (change == "damage")
    rows = counts[first:][:1000]
    expected = reference.without_self(reference.scores(rows, rows), k=2)
    expected[["query_id", "target_id"]] += first
    assert_same(pd.read_parquet("hits.parquet"), expected)


def assert_second_night(folder, screened):
    assert_same(
        pd.read_parquet(folder / "hits/2.parquet"), screened(700, 1200).query("query_id != 1199")
    )
    assert list(pd.read_parquet(folder / "library.sigs")["id"]) == list(range(1199))
    assert list(pd.read_csv(folder / "rejected.csv")["id"]) == [1199]


@pytest.fixture
def first_night(job, nightly, deliver, tmp_path):
    deliver("incoming/1/a.parquet", 0, 700), deliver("incoming/2/a.parquet", 700, 1200, bad=[1199])
    top = "rejected = 'rejected.csv'\nreport = 'report.json'"
    assert job(top + textwrap.dedent(nightly), "--set date=1")[0] == 0


def test_a_job_killed_at_random_points_ends_with_the_same_output(first_night, screened, tmp_path):
    line = [sys.executable, "-c", KILLED_AT_RANDOM, tmp_path]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "are from an earlier run" in result.stderr
    for copy in tmp_path.parent.glob(f"{tmp_path.name}-*"):
        assert_second_night(copy, screened)


def test_a_job_killed_on_its_cluster_leaves_no_worker_and_goes_on(
    first_night, screened, tmp_path, device
):
    line = "run", "job.toml", "--set=date=2", "--workers=2", f"--device={device}"
    for words in ("step append: started", "step screen: started"):
        process = start(*line, "--dashboard-address=0")
        read_until(process, words)
        time.sleep(np.random.default_rng(0).uniform(0, 0.2))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate()
        assert json.loads((tmp_path / "report.json").read_text())["status"] == "running"
        wait_until(lambda workers=workers: not any(map(is_alive, workers)))
    assert start(*line[:3], "--workers=0").wait() == 0
    assert_second_night(tmp_path, screened)


def test_runs_at_the_same_time_take_turns(first_night, job, screened, tmp_path):
    line = "run", "job.toml", "--set=date=2", "--workers=0", "--device=cpu"
    with locked(tmp_path / ".sigsim" / "job", "run", ""):
        runs = [start(*line, f"--report={number}.json") for number in range(2)]
        with dask.config.set({"sigsim.lock-timeout": 0.1}):
            status, _, log = job(None, "--set date=2")
        assert (status, "another run has held job.toml" in log) == (1, True)
        for process in runs:
            read_until(process, "waiting for another run")
        runs.append(start(*line, "--state=elsewhere"))  # which no lock keeps out
    assert [process.wait() for process in runs] == [0, 0, 0]
    reports = [json.loads((tmp_path / f"{number}.json").read_text()) for number in range(2)]
    assert sorted(report["steps"][0]["status"] for report in reports) == ["done", "unchanged"]
    assert_same(pd.read_parquet("hits/2.parquet"), screened(700, 1200).query("query_id != 1199"))
    assert list(pd.read_parquet("library.sigs")["id"]) == list(range(1199))
