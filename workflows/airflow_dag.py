"""The three jobs as a DAG for Airflow 3.3. sigsim may live in an environment of its own."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowFailException

SIGSIM = os.environ.get("SIGSIM", "/opt/sigsim/bin/sigsim")
JOBS = Path(os.environ.get("SIGSIM_JOBS", "/srv/sigsim"))
BAD_INPUT = 2


@task(retries=3, retry_delay=timedelta(minutes=10))
def run_job(job: str, *variables: str) -> None:
    """A retry goes on from where the job stopped. No shell sees the variables."""
    line = [SIGSIM, "run", str(JOBS / job), *(f"--set={each}" for each in variables)]
    result = subprocess.run(line)
    if result.returncode == BAD_INPUT:
        raise AirflowFailException(f"{job} has bad input, which a retry would not mend")
    result.check_returncode()


@dag(schedule="30 2 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_runs=1)
def sigsim_nightly() -> None:
    screen = run_job.override(task_id="screen")("nightly.toml", "date={{ ds }}")
    deduplicate = run_job.override(task_id="deduplicate")("deduplicate.toml")
    draw = run_job.override(task_id="map")("map.toml", "input=unique.sigs")
    screen >> deduplicate >> draw


sigsim_nightly()
