import json
import textwrap

import numpy as np
import pandas as pd
import pytest

import reference


@pytest.fixture(scope="session")
def counts():
    return reference.families_of_counts(np.random.default_rng(0), 1200, 64, entries=10)


@pytest.fixture
def deliver(tmp_path, counts):
    """Save some rows of `counts` as Parquet, with their numbers for ids. Bad ones hold NaN."""

    def deliver(name, start, stop, bad=()):
        rows = counts[start:stop].astype(float)
        rows[[number - start for number in bad], 0] = np.nan
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tags = [f"t'{number % 2}" for number in range(start, stop)]
        pd.DataFrame({"id": range(start, stop), "fp": list(rows), "tag": tags}).to_parquet(path)

    return deliver


@pytest.fixture
def job(command, tmp_path):
    """Save a job, if one is given, and run it in this process: the status, the report, the log."""

    def run(text=None, options="", *more):
        if text is not None:
            (tmp_path / "job.toml").write_text(textwrap.dedent(text), encoding="utf-8")
        (report := tmp_path / "report.json").unlink(missing_ok=True)
        status, out, err = command(
            f"run job.toml --workers 0 --report report.json {options}", *more
        )
        return status, json.loads(report.read_text()) if report.exists() else None, out + err

    return run


@pytest.fixture
def nightly():
    return """
        [steps.append]
        command = "build"
        inputs = "incoming/${date}"
        output = "library.sigs"
        append = true
        on-error = "skip"

        [steps.screen]
        command = "search"
        library = "${append.output}"
        batches = "${append.batches}"
        k = 3
        partition-rows = 100
        output = "hits/${date}.parquet"
    """


@pytest.fixture
def screened(counts):
    """The hits of some rows among all that come before them."""

    def screened(start, stop):
        hits = reference.hits(reference.scores(counts[:start], counts[start:stop]), k=3)
        return hits.assign(query_id=hits["query_id"] + start)

    return screened
