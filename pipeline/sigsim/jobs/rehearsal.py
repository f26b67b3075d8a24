"""`--dry-run`: check each step on its inputs, and print what a run would do. Nothing is written."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sigsim.errors import printable
from sigsim.inputs.files import File
from sigsim.jobs.job import naming, results_of
from sigsim.jobs.keys import Key, as_text, spelled
from sigsim.jobs.runner import Runner
from sigsim.jobs.variables import Unknown
from sigsim.redaction import redacted
from sigsim.runtime.devices import resolve_device


def rehearse(runner: Runner) -> None:
    job, lines = runner.job, [_heading(runner)]
    pending: list[tuple[File, File | None]] = []
    results, shown = dict[str, Mapping[str, str]](), dict[str, Mapping[str, str]]()
    for number, text in enumerate(job.texts):
        with naming(text):
            step = job.step(text, results, tuple(pending))
            done = runner.is_done(runner.memory(number, step), step)
            stand_in = step.rehearse() if step.can_rehearse and not done else None
        verdict = "is unchanged, and will be skipped" if done else "will run"
        verdict += "; its inputs can be opened only then" * (not step.can_rehearse)
        given = job.file.filled(text, shown)
        typed = _command_line(text.command, given, job.file.keys(text))
        lines += [f"{number + 1}. {text.name} {verdict}", f"   {typed}"]
        own = results_of(step, step.figures.get("batches", [number]))
        results[text.name] = shown[text.name] = own
        if not done:
            pending += [(f, stand_in if n == "output" else None) for n, f in step.outputs.items()]
            unknown = {name: Unknown(f"${{{text.name}.{name}}}") for name in own}
            shown[text.name] = unknown | {"output": given["output"]}
    print(*(printable(redacted(line)) for line in lines), sep="\n")


def _heading(runner: Runner) -> str:
    settings = runner.session.settings
    place = "in one process" if settings.workers == 0 else "on a new cluster"
    if settings.scheduler:
        runner.session.connect(watched=True)
        place = f"on the cluster of {settings.scheduler}"
    device = resolve_device(settings.device).name.upper()
    return f"{runner.job.file.name} runs in {Path.cwd()}, {place}, on the {device}"


def _command_line(command: str, given: Mapping[str, Any], keys: Mapping[str, Key]) -> str:
    words = ["sigsim", command]
    for name, value in given.items():
        flag = f"-{name}" if len(name) == 1 else f"--{spelled(name)}"
        values = [as_text(each) or "" for each in (value if isinstance(value, list) else [value])]
        if keys[name].positional:
            words[2:2] = values
        elif keys[name].kind is bool:
            off = [f"--no-{spelled(name)}"] if keys[name].default is None else []
            words += [flag] if keys[name].converted(value) else off
        else:
            words += [flag, "..." if name == "storage_options" else ",".join(values)]
    return shlex.join(words)
