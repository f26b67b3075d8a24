"""What has been released must stay. Additions pass, and are listed at the next release by

python tests/test_released.py > tests/released.txt
"""

import inspect
import json
import subprocess
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from typer.main import get_command

import sigsim
from sigsim.cli.app import app
from sigsim.cli.run import grammar
from sigsim.jobs.keys import spelled

RELEASED = Path(__file__).with_name("released.txt")
HEADING = """\
# The public interface: each entry keeps all its words for good. See test_released.py.
# 1:name is a positional parameter, with its place; name=value gives a default.
"""
JOB = """
steps.build = {inputs = "a.csv", output = "a.sigs"}
steps.neighbors = {library = "a.sigs", output = "hits.csv"}
steps.cluster = {library = "a.sigs", method = "components", threshold = 1, output = "groups.csv"}
"""


def parameters(function):
    found = inspect.signature(function).parameters.values()
    for place, each in enumerate((each for each in found if each.name != "self"), 1):
        mark = {each.KEYWORD_ONLY: "", each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{mark.get(each.kind, f'{place}:')}{each.name}{default}"


def members(kind):
    """Those that sigsim defines: the rest are scikit-learn's to change."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sigsim.")]
    names = {name for base in ours for name in vars(base)}
    return sorted(name for name in names if not name.startswith(("_", "set_")))


def python_names():
    for module in (sigsim, sigsim.ml, sigsim.plot):
        yield module.__name__, module.__all__
        for name in module.__all__:
            entry, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isfunction(value):
                yield f"{entry}()", parameters(value)
            elif inspect.isclass(value) and issubclass(value, Exception):
                yield f"{entry} is a", [base.__name__ for base in value.__bases__]
            elif inspect.isclass(value):
                yield entry, (own := members(value))
                if value is not sigsim.Signatures:  # which only the constructors make
                    yield f"{entry}()", parameters(value)
                for each in own:
                    if callable(method := getattr(value, each)):
                        yield f"{entry}.{each}()", parameters(method)


def commands():
    root = get_command(app)
    yield "$ sigsim", [*root.commands, *(flag for each in root.params for flag in each.opts)]
    for name, command in root.commands.items():
        words = []
        for each in command.params:
            if each.param_type_name == "argument":
                words.append(each.name.upper())
            else:
                default = "" if each.default is None or each.is_flag else f"={each.default}"
                words += [f"{flag}{default}" for flag in (*each.opts, *each.secondary_opts)]
        yield f"$ sigsim {name}", words


def job_keys():
    top, steps = grammar()
    yield "job file", map(spelled, top)
    for name, keys in steps.items():
        yield f"job step {name}", map(spelled, keys)


def report_fields(folder, run):
    (folder / "a.csv").write_text("id,a,b\nx,1,2\ny,2,1\n")
    (folder / "job.toml").write_text(JOB)
    run("run job.toml --workers 0 --report report.json")
    report = json.loads((folder / "report.json").read_text())
    yield "report", report
    yield "report of an input", report["steps"][0]["inputs"][0]
    for step in report["steps"]:
        yield f"report of {step['command']}", step


def interface(folder, run):
    entries = *python_names(), *commands(), *job_keys(), *report_fields(folder, run)
    return {name: list(words) for name, words in entries}


def test_nothing_that_was_released_is_gone(command, tmp_path):
    pytest.importorskip("matplotlib", reason="needs Matplotlib")
    now, gone, name = interface(tmp_path, command), [], ""
    for line in RELEASED.read_text().removeprefix(HEADING).splitlines():
        if line.startswith(" "):
            gone += [f"{name}: {word}" for word in line.split() if word not in now.get(name, ())]
        elif line and (name := line) not in now:
            gone.append(name)
    assert not gone


if __name__ == "__main__":
    with TemporaryDirectory() as place:
        found = interface(
            Path(place),
            lambda line: subprocess.run([sys.executable, "-m", "sigsim", *line.split()], cwd=place),
        )
    print(HEADING)
    wrapper = textwrap.TextWrapper(100, "    ", "    ", break_on_hyphens=False)
    for name, words in found.items():
        print(name, *wrapper.wrap(" ".join(words)), sep="\n")
