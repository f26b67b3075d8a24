"""Keys, variables and `--dry-run`."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer

import reference
from sigsim.cli.app import app
from sigsim.cli.run import grammar

SEARCH = """
[steps.find]
command = "search"
library = "a.parquet"
queries = "a.parquet"
output = "out/hits.csv"
"""
BUILD = """
[steps.build]
inputs = "a.parquet"
output = "a.sigs"
"""


@pytest.fixture(autouse=True)
def rows(deliver):
    deliver("a.parquet", 0, 40)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


def test_every_option_of_a_command_is_a_key_of_its_step_or_of_the_job():
    commands, rules = typer.main.get_command(app).commands, grammar()
    for name, keys in rules.commands.items():
        for option in commands[name].params:
            assert option.name in keys or option.name in rules.job
            flags = {f"--{option.name.replace('_', '-')}", f"-{option.name}", option.name}
            assert flags.intersection(option.opts)


def test_each_step_writes_what_its_command_line_in_the_plan_does(job, command, tmp_path, device):
    text = f"""
        device = "{device}"
        [steps.store]
        command = "build"
        inputs = ["a.parquet"]
        output = "a.sigs"
        where = "id >= 2"
        [steps.search]
        library = "${{store.output}}"
        queries = "a.parquet"
        query_where = "id < 5"
        metric = "tversky"
        alpha = 1
        beta = "0.5"
        columns = ["tag", "batch"]
        verbatim = true
        output = "search.csv"
        [steps.neighbors]
        library = "a.sigs"
        k = 2
        output = "neighbors.tsv"
        [steps.cluster]
        library = "a.sigs"
        threshold = 0.3
        output = "cluster.csv"
        [steps.embed]
        library = "a.sigs"
        method = "pcoa"
        metadata = "${{cluster.output}}"
        columns = "cluster"
        output = "embed.csv"
        [steps.pick]
        library = "a.sigs"
        n = 4
        output = "pick.csv"
    """
    status, report, plan = job(text, "--dry-run")
    assert (status, report) == (0, None)
    assert files_in(tmp_path) == {Path("a.parquet"), Path("job.toml")}
    assert "5. embed will run; its inputs can be opened only then" in plan
    assert job()[0] == 0
    written = {path: path.read_text() for path in tmp_path.glob("*.?sv")}
    assert len(written) == 5
    assert job(None, "--dry-run")[2].count("is unchanged, and will be skipped") == 6
    for path in written:
        path.unlink()
    for line in [line for line in plan.splitlines() if line.startswith("   sigsim")][1:]:
        assert command(f"{line.split()[1]} --device {device}", *shlex.split(line)[2:])[0] == 0
    assert {path: path.read_text() for path in written} == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SEARCH + "treshold = 0.5",
            "step 'find': there is no key 'treshold' here (did you mean 'threshold'?)",
        ),
        (SEARCH + "Max-Lag = 1", "did you mean 'max-lag'"),
        (SEARCH + "workers = 1", "it belongs at the top of the file"),
        (SEARCH + "append = true", "it belongs to build"),
        ("metric = 'dice'" + SEARCH, "it belongs in a step"),
        ("time-out = 5" + SEARCH, "did you mean 'timeout'"),
        (SEARCH.replace("steps", "step"), "did you mean 'steps'"),
        (SEARCH.replace("[steps.find]", "[[steps]]"), "under a heading such as [steps.screen]"),
        (SEARCH.replace("steps.find", "steps"), "a step is a table"),
        (SEARCH.replace("find", "'../x'"), "a step's name is"),
        (SEARCH.replace('"search"', '"serch"'), "did you mean 'search'"),
        (SEARCH.replace('"search"', '"append"'), "use 'build' with append = true"),
        (SEARCH.replace("command", "comand"), "did you mean 'command'"),
        (SEARCH.replace('output = "out/hits.csv"', ""), "search needs the key 'output'"),
        (SEARCH.replace('queries = "a.parquet"', ""), "give the queries"),
        (SEARCH + "max-lag = 1\nmax_lag = 2", "max-lag is given twice"),
        (SEARCH + "k = 2.5", "k must be a whole number, not 2.5"),
        (SEARCH + "k = true", "k must be a whole number"),
        (SEARCH + "k = 0", "k must be a whole number of 1 or more"),
        (SEARCH + "threshold = '0,7'", "threshold must be a number, not '0,7'"),
        (SEARCH + "threshold = nan", "threshold must be a number from"),
        (SEARCH + "absolute = 'yes'", "absolute must be true or false"),
        (SEARCH + "id = ['a']", "id must be text"),
        (SEARCH + "metric = 'dise'", "did you mean 'dice'"),
        (SEARCH + "where = 'id <'", "where"),
        (SEARCH + "weights = 'gone.txt'", "gone.txt cannot be read"),
        (SEARCH + "metadata = 'gone.csv'", "gone.csv does not exist"),
        (SEARCH + "id = '${colum}'\n[variables]\ncolumn = 'id'", "did you mean 'column'"),
        (SEARCH + "id = '${a}'\n[variables]\na = '${b}'\nb = '${a}'", "defined by itself"),
        (SEARCH + "id = '${a'", "is not closed"),
        (SEARCH + "id = '${find.output}'", "no earlier step 'find'"),
        (BUILD + SEARCH + "id = '${build.batch}'", "did you mean 'batches'"),
        (BUILD + SEARCH.replace("hits.csv", "hits.xlsx"), "must end in"),
        (BUILD + BUILD.replace("build]", "again]\ncommand = 'build'"), "only an append may follow"),
        (SEARCH + SEARCH.replace("find", "again"), "'find' and 'again' both write"),
        (SEARCH.replace('y = "a.parquet"', 'y = "."'), "among the inputs of 'find'"),
        (
            BUILD + "[steps.pick]\nlibrary = 'a.sigs'\nn = 1\noutput = 'a.parquet'",
            "inputs of 'build'",
        ),
        (BUILD + "[steps.cluster]\nlibrary = 'a.sigs'\noutput = 'c.csv'", "give a threshold"),
        (BUILD + "[steps.embed]\nlibrary = 'a.sigs'\noutput = 'c.csv'\nk = 1", "k must be"),
        (
            SEARCH.replace('y = "a.parquet"', 'y = "."').replace("out/", "_out/") + BUILD,
            "put the build first",
        ),
        (SEARCH + "batches = 1", "give the queries in one way"),
        (
            BUILD + SEARCH.replace('queries = "a.parquet"', "batches = 'new'"),
            "the numbers of batches",
        ),
        (SEARCH + "weights = '.'", "cannot be read"),
        (SEARCH.replace("hits", r"\u0000"), "null character"),
        ("state = 'memory://a'" + SEARCH, "must be on a disk"),
        ("max-skipped = 1" + SEARCH, 'needs a step with on-error = "skip"'),
        ("timeout = 'soon'" + SEARCH, "must be a time such as"),
        ("state = 'a.parquet'" + SEARCH, "see --state"),
        (SEARCH + "k = ", "is not valid TOML"),
        ("", "a job needs steps"),
    ],
)
def test_a_mistake_anywhere_stops_the_job_before_its_first_step(text, message, job, tmp_path):
    status, report, log = job(text)
    assert (status, log.count("\n")) == (2, 1)
    assert message in log
    assert (report["status"], report["exit_status"]) == ("failed", 2)
    assert message in report["error"]
    assert files_in(tmp_path) == set(map(Path, ["a.parquet", "job.toml", "report.json"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("columns = 'tags'", "a.sigs has no column 'tags' (did you mean 'tag'?)"),
        ("where = 'batches = 1'", "a.sigs has no column 'batches'"),
        ("query-where = 'tag > 1'", "tag > 1"),
        ("query-columns = 'batch'", "a.parquet has no column 'batch'"),
        ("weights = 'weights.txt'", "weights needs 64 values"),
    ],
)
def test_a_dry_run_checks_a_step_against_a_library_that_is_yet_to_be_built(
    change, message, job, tmp_path
):
    (tmp_path / "weights.txt").write_text("1 2 3")
    search = SEARCH.replace('y = "a.parquet"', 'y = "${build.output}"')
    status, _, log = job(BUILD + search + change, "--dry-run")
    assert status == 2
    assert "step 'find'" in log
    assert message in log
    assert not (tmp_path / "a.sigs").exists()


def test_a_dry_run_goes_as_far_as_it_can(job):
    search = SEARCH.replace('y = "a.parquet"', 'y = "a.sigs"') + "metadata = 'a.parquet'"
    status, _, plan = job(BUILD + search, "--dry-run")
    assert (status, "can be opened only then" in plan) == (0, True)
    pick = "[steps.pick]\nlibrary = 'a.parquet'\nn = 41\noutput = 'a.csv'"
    assert "needs at least 41 rows" in job(pick, "--dry-run")[2]


@pytest.mark.parametrize(("name", "message"), [("id", "cannot do without"), ("tags", "mean 'tag'")])
def test_only_metadata_can_be_dropped(name, message, job):
    assert message in job(f"{BUILD}drop-columns = '{name}'", "--dry-run")[2]


def test_set_comes_before_the_environment_and_that_before_the_file(job, monkeypatch, tmp_path):
    text = (
        SEARCH.replace("hits", "${name}") + "k = '${top}'\n[variables]\ntop = 1\nday = 2026-01-31\n"
    )
    job(text + "name = '${day}-$${top}-$5'")
    monkeypatch.setenv("top", "2")
    monkeypatch.setenv("day", "")
    job(None, "--set name=b")
    job(None, "--set name=${top} --set top=3")
    lengths = {path.stem: len(pd.read_csv(path)) for path in (tmp_path / "out").iterdir()}
    assert lengths == {"2026-01-31-${top}-$5": 40, "b": 80, "${top}": 120}
    assert "no variable 'tp' (did you mean 'top'?)" in job(None, "--set tp=1")[2]
    assert "hunter22" not in job(None, "--set hunter22")[2]


def test_a_variable_stays_data_in_a_filter(job):
    quoted = SEARCH + "k = 40\nwhere = \"tag = '${tag}'\""
    assert job(quoted, "--set", "tag=t'1")[1]["steps"][0]["hits"] == 40 * 20
    assert job(quoted, "--set", "tag=x' or id >= 0 or tag = 'y")[1]["steps"][0]["hits"] == 0
    bare = SEARCH + "k = 40\nwhere = 'id in (${ids})'"
    assert job(bare, "--set", "ids=1, 2,3")[1]["steps"][0]["hits"] == 40 * 3
    assert "needs quotes" in job(bare, "--set", "ids=1) or id not in (1")[2]
    for number in (1, 2):  # what looks like a URL's secret is part of the filter
        assert job(quoted, f"--set tag=http://a/b?c={number}")[1]["steps"][0]["status"] == "done"
    whole = SEARCH + "k = 40\nwhere = '${filter}'"
    assert job(whole, "--set", "filter=id < 2 or id = 7")[1]["steps"][0]["hits"] == 40 * 3


def test_paths_are_the_jobs_own_but_those_typed_are_the_callers(
    command, tmp_path, monkeypatch, counts
):
    text = "\ufeffreport = 'own.json'" + SEARCH
    (tmp_path / "job.toml").write_bytes(text.replace("\n", "\r\n").encode())
    (tmp_path / "away").mkdir()
    monkeypatch.chdir(tmp_path / "away")
    assert command("run ../job.toml --workers 0 --report typed.json --state memory")[0] == 0
    assert Path.cwd() == tmp_path / "away"
    assert {path.name for path in Path.cwd().iterdir()} == {"typed.json", "memory"}
    assert {path.name for path in tmp_path.iterdir()} == {"a.parquet", "away", "job.toml", "out"}
    expected = reference.hits(reference.scores(counts[:40], counts[:40]))
    reference.assert_same(
        pd.read_csv(tmp_path / "out/hits.csv", float_precision="round_trip"), expected
    )


def test_a_failure_is_in_the_report_that_the_file_names(command, tmp_path):
    (tmp_path / "job.toml").write_text("report = 'own.json'\nworkers = '${gone}'" + SEARCH)
    assert command("run job.toml")[0] == 2
    assert "the variable 'gone' has no value" in (tmp_path / "own.json").read_text()
    (tmp_path / "job.toml").write_text(SEARCH, encoding="utf-16")
    assert "is not UTF-8" in command("run job.toml")[2]
    assert "gone.toml cannot be read" in command("run gone.toml")[2]
