"""Reports, logs, skipped rows, credentials, time limits and signals."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from http.server import SimpleHTTPRequestHandler
from string import Template

import pandas as pd
import psutil
import pytest

import sigsim
from processes import ANY_PORT, is_alive, read_until, start, wait_until
from sigsim.inputs.files import located
from sigsim.redaction import public_name
from sigsim.steps.publishing import replacing

STAMPED = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ sigsim: .*"
# Like compiled code, the first wait takes no notice of signals, and the second holds the GIL too.
STUCK = """
import ctypes, os, signal, sys, threading
from sigsim.cli.app import main
from sigsim.jobs import watchdog
from sigsim.steps.searching import Neighbors

def stuck(*arguments):
    print("stuck", file=sys.stderr, flush=True)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    getattr(ctypes, os.environ["CALL"])(None).sleep(600)

watchdog.GRACE_SECONDS = watchdog.LAST_WORDS_SECONDS = 0.5
Neighbors._run = stuck
main()
"""


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_the_report_says_what_each_step_did(job, nightly, deliver, tmp_path, device):
    deliver("incoming/1/a.parquet", 0, 50)
    deliver("incoming/2/a.parquet", 50, 70, bad=[55]), deliver("incoming/2/b.parquet", 70, 80)
    job(nightly, "--set date=1")
    status, report, log = job(None, f"--set date=2 --device {device}")
    assert (status, report["status"], report["exit_status"], report["error"]) == (
        0,
        "done",
        0,
        None,
    )
    assert (report["device"], report["versions"]["sigsim"]) == (device, sigsim.__version__)
    assert report["versions"]["pandas"] == pd.__version__
    append, screen = report["steps"]
    inputs = [(os.path.basename(each["name"]), each["rows"]) for each in append["inputs"]]
    assert inputs == [("a.parquet", 20), ("b.parquet", 10)]
    assert [append[f"rows_{name}"] for name in ("read", "skipped", "written")] == [30, 1, 29]
    assert (screen["queries"], screen["hits"]) == (29, 87)
    assert screen["options"]["batches"] == "2"
    assert screen["outputs"] == [str(tmp_path / "hits/2.parquet")]
    assert 0 < append["seconds"] + screen["seconds"] <= report["seconds"]
    assert all(re.fullmatch(STAMPED, line) for line in log.splitlines())
    again = job(None, "--set date=2")[1]["steps"][1]
    assert (again["status"], again["hits"]) == ("unchanged", 87)


def test_a_fault_that_nothing_foresaw_is_reported_too(job, nightly, deliver, monkeypatch):
    deliver("incoming/1/a.parquet", 0, 50)
    monkeypatch.setattr("sigsim.steps.building.write_library", lambda *given, **named: 1 / 0)
    status, report, log = job(nightly, "--set date=1")
    assert (status, report["exit_status"]) == (1, 1)
    assert report["error"] == "step 'append': ZeroDivisionError: division by zero"
    assert [step["status"] for step in report["steps"]] == ["failed", "not run"]
    assert "Traceback" in log
    assert all(re.fullmatch(STAMPED, line) for line in log.splitlines())


@pytest.mark.parametrize(
    "line",
    [
        "build a.parquet -o out.sigs",
        "neighbors a.parquet -o out.csv",
        "search b.parquet --queries a.parquet -o out.csv",
        "cluster a.parquet --threshold 0.5 -o out.csv",
    ],
)
def test_too_many_skipped_rows_publish_nothing(line, command, deliver, tmp_path):
    deliver("a.parquet", 0, 50, bad=[3, 30, 49]), deliver("b.parquet", 0, 5)
    line += " --partition-rows 20 --report report.json --rejected bad.tsv"
    assert "go with --on-error skip" in command(line)[2]
    status, _, log = command(f"{line} --on-error skip --max-skipped 2")
    assert (status, "3 rows are bad, and --max-skipped allows 2" in log) == (2, True)
    assert not list(tmp_path.glob("*out*"))
    assert report_in(tmp_path)["steps"][0]["rows_skipped"] == 3
    rejected = pd.read_csv("bad.tsv", sep="\t")
    assert list(rejected["id"]) == [3, 30, 49]
    assert rejected["place"][0] == "a.parquet, row 3, column 0"
    assert command(f"{line} --on-error skip --max-skipped 3")[0] == 0
    assert (report_in(tmp_path)["status"], len(list(tmp_path.glob("out*")))) == ("done", 1)


def test_an_append_that_is_repeated_keeps_its_list_of_rejected_rows(command, deliver):
    deliver("a.parquet", 0, 50, bad=[3])
    for _ in range(2):
        assert (
            command("build a.parquet -o a.sigs --append --on-error skip --rejected r.csv")[0] == 0
        )
        assert list(pd.read_csv("r.csv")["id"]) == [3]


def test_long_work_leaves_lines_in_a_log(command, deliver, monkeypatch):
    monkeypatch.setattr("sigsim.runtime.progress.LOG_SECONDS", 1e-9)
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 100)
    deliver("a.parquet", 0, 400)
    log = command("neighbors a.parquet -o out.csv")[2]
    assert "search: 200 of 400 queries in 00:0" in log
    assert all(re.fullmatch(STAMPED, line) for line in log.splitlines())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("https://me:hush@host/b.csv", "1 argument too many; put quotes"),
        ("--timeout 0", "must be a time"),
        ("--cluster-timeout 5parsecs", "must be a time"),
        ("--memory-limit lots", "must be a size"),
        ("--dashboard-address http://a", "must be a port"),
        ("--workers -1", "workers must be"),
        ("--workers 1 --scheduler a:1", "not both"),
        ("--scheduler a:1 --rmm-pool-size 1GB", "is for a new cluster"),
        ("--workers 0 --performance-report a.html", "cannot go with"),
        ("--performance-report a.pdf", "must end in .html"),
        ("--report a.parquet", "must end in .json"),
        ("--report s.json --scheduler s.json", "also the scheduler file"),
        ("--on-error skip --rejected a.parquet", "also an input"),
        ("--on-error skip --rejected b.csv -o b.csv", "are the same file"),
        ("--scheduler http://127.0.0.1:8787/status", "is not an address"),
    ],
)
def test_bad_options_of_a_run(options, message, command, deliver):
    deliver("a.parquet", 0, 5)
    status, _, log = command(f"neighbors a.parquet {options}")
    assert (status, message in log, "hush" in log) == (2, True, False), log


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://me:p%40ss@host/a.csv?X-Amz-Signature=abc&b=1", "https://host/a.csv"),
        ("url='https://token@host/a.csv?sig=a/b+c=', status", "url='https://host/a.csv', status"),
        ("s3://KEY:se/cr+et@bucket/a.sigs is missing", "s3://bucket/a.sigs is missing"),
        ("zip://a.csv::https://u:p@host/a.zip?t=1", "zip://a.csv::https://host/a.zip"),
        ("https://host/a.csv?token is gone", "https://host/a.csv is gone"),
        ("s3://bucket/a.csv?versionId=1", "s3://bucket/a.csv"),
        ("s3://host:80/me@home/part-?.csv", "s3://host:80/me@home/part-?.csv"),
        ("abfs://container@account/a.csv", "abfs://container@account/a.csv"),
    ],
)
def test_a_url_is_shown_without_its_credentials(text, public):
    assert public_name(text) == public


def test_credentials_reach_no_log_report_manifest_or_state(
    job, deliver, serve, tmp_path, monkeypatch
):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_GET(self):
            self.send_error(down[-1]) if down else super().do_GET()

    down = []

    deliver("served/a.parquet", 0, 20, bad=[4])
    site = serve(Quiet, tmp_path / "served")
    monkeypatch.setenv("WEB_COOKIE", "hush-cookie")
    url = site.replace("//", "//me:${password}@") + "/${name}.parquet?sig=hush-sig"
    text = f"""
        rejected = "rejected.csv"
        storage-options = {{ headers = {{ Cookie = "${{WEB_COOKIE}}" }} }}
        [steps.build]
        inputs = "{url}"
        output = "a.sigs"
        append = true
        on-error = "skip"
    """
    shown = []

    def run(options, status):
        result = job(text, f"--set password=hush-password {options}")
        assert result[0] == status, result
        shown.extend(map(str, result))

    run("--set name=a --dry-run", 0), run("--set name=a", 0), run("--set name=gone", 2)

    with sigsim.connect(workers=1, device="cpu", **ANY_PORT) as client:
        address = Template(url).substitute(password="hush-password", name="a")
        table = sigsim.read(address)
        for status, message in {503: "answers 503", 404: "does not exist"}.items():
            down.append(status)
            with pytest.raises(OSError, match=message) as raised:
                table.persist()
            shown.append(repr([raised.value, raised.value.__context__, client.get_worker_logs()]))
            assert "Authorization" not in shown[-1]
    down.clear()

    def leaking(*given, **named):
        raise RuntimeError("refused hush-cookie and hush-password")

    monkeypatch.setattr("sigsim.steps.building.write_library", leaking)
    run("--set name=a", 1)
    assert "refused *** and ***" in shown[-1]
    assert f"{site}/a.parquet" in (tmp_path / "a.sigs/_manifest.json").read_text()
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "job.toml"]
    assert not any("hush" in each for each in shown + [str(path.read_bytes()) for path in files])


def test_a_draft_is_removed_once_its_writer_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("sigsim.steps.publishing.CLAIM_SECONDS", -1)
    file = located(str(tmp_path / "a.csv"), None)
    (tmp_path / f".a.csv.{'0' * 12}.partial").write_text("of a run that was killed")
    with replacing(file) as first:
        first.write(b"first")
        with replacing(file) as second:
            second.write(b"second")
        assert (tmp_path / "a.csv").read_text() == "second"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "first")]


def test_sigterm_stops_the_workers_and_leaves_a_report(tmp_path, deliver, device):
    deliver("a.parquet", 0, 1200)
    (tmp_path / "job.toml").write_text(
        "[steps.neighbors]\nlibrary = 'a.parquet'\npartition-rows = 1\noutput = 'hits.csv'"
    )
    options = "--workers=2", f"--device={device}", "--dashboard-address=0", "--report=report.json"
    process = start("run", "job.toml", *options, cwd=tmp_path)
    read_until(process, "step neighbors: started")
    workers = psutil.Process(process.pid).children(recursive=True)
    time.sleep(1)
    process.terminate()
    log = process.communicate(timeout=30)[1]
    assert (process.returncode, "Traceback" in log, log.count("stopped: ")) == (1, False, 1), log
    wait_until(lambda: not any(map(is_alive, workers)))
    report = report_in(tmp_path)
    assert (report["status"], report["steps"][0]["status"]) == ("stopped", "stopped")
    assert not list(tmp_path.glob("*hits*"))


@pytest.mark.parametrize(
    ("call", "how", "status"),
    [("CDLL", signal.SIGTERM, "stopped"), ("CDLL", None, "timed out"), ("PyDLL", None, "running")],
)
def test_a_run_that_is_deep_in_compiled_code_still_ends(call, how, status, tmp_path, deliver):
    deliver("a.parquet", 0, 5)
    line = [sys.executable, "-c", STUCK, "neighbors", "a.parquet", "--report=report.json"]
    line += ["--device=cpu", f"--timeout={600 if how else 1}"]
    process = subprocess.Popen(
        line, stderr=subprocess.PIPE, text=True, cwd=tmp_path, env=os.environ | {"CALL": call}
    )
    if how:
        read_until(process, "stuck")
        process.send_signal(how)
    process.communicate(timeout=60)
    assert process.returncode == 1
    assert report_in(tmp_path)["status"] in (status, "timed out")  # if it never got that far
