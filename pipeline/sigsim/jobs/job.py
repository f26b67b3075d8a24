"""A job file with the command line's options, as steps that are ready to run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

from sigsim.errors import InputError
from sigsim.inputs.files import LIBRARY_SUFFIX, File
from sigsim.jobs.job_file import JobFile, StepText
from sigsim.jobs.keys import Grammar, spelled
from sigsim.jobs.variables import Results
from sigsim.redaction import public_name
from sigsim.runtime.readiness import is_scheduler_file
from sigsim.steps import step_of
from sigsim.steps.building import Building
from sigsim.steps.finding import Pending
from sigsim.steps.step import Step

PATHS = ("state", "rejected", "report", "performance_report", "local_directory")
INHERITED = ("device", "storage_options", "max_skipped")  # by the steps
URLS = ("inputs", "library", "queries", "metadata", "output", "rejected", "plot")
WITHOUT_EFFECT = ("device", "storage_options")  # on what a step writes


def absolute(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given. The job runs in its own folder, but these were typed in this one."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        is_file = name == "scheduler" and is_scheduler_file(value)
        if (name in PATHS or is_file) and "://" not in value:
            given[name] = os.path.abspath(os.path.expanduser(value))
    return given


class Job:
    def __init__(self, file: JobFile, grammar: Grammar, overrides: Mapping[str, Any]) -> None:
        self.file, self._overrides = file, overrides
        self.settings = dict.fromkeys(grammar.job) | file.settings() | dict(overrides)
        self.texts = file.steps()

    def step(self, text: StepText, results: Results, pending: Pending = ()) -> Step:
        keys, filled = self.file.keys(text), self.file.filled(text, results)
        options = {name: key.default for name, key in keys.items()}
        own = {name: keys[name].converted(value) for name, value in filled.items()}
        options |= {n: self.settings[n] for n in INHERITED if self.settings[n] is not None} | own
        options |= {name: self._overrides[name] for name in INHERITED if name in self._overrides}
        if options["on_error"] != "skip" and "max_skipped" not in own:
            options["max_skipped"] = None
        return step_of(text.command, options, pending)

    def decisive(self, text: StepText, step: Step) -> dict[str, Any]:
        """Without defaults or credentials, so that a new release or password changes nothing."""
        keys = self.file.keys(text)
        return {"command": text.command} | {
            name: _public(value) if name in URLS else value
            for name, value in vars(step.asked).items()
            if value != keys[name].default and name not in WITHOUT_EFFECT
        }

    def checked_steps(self) -> list[Step]:
        """Their options, and their files as far as no step has to run first."""
        steps: list[Step] = []
        results: dict[str, Mapping[str, str]] = {}
        for number, text in enumerate(self.texts):
            pending = [(file, None) for step in steps for file in step.outputs.values()]
            with naming(text):
                steps.append(step := self.step(text, results, pending))
                if isinstance(step, Building):
                    step.allow_repeat()  # whether it is one shows only when its turn comes
                step.check_files(parents=True)
            results[text.name] = results_of(step, [number])
        self._refuse_clashes(steps)
        limits = [name for name in ("max_skipped", "rejected") if self.settings[name] is not None]
        if limits and not any(step.options.skipping for step in steps):
            raise InputError(f'{spelled(limits[0])} needs a step with on-error = "skip"')
        return steps

    def _refuse_clashes(self, steps: Sequence[Step]) -> None:
        named = [(text.name, step) for text, step in zip(self.texts, steps, strict=True)]
        written = [
            (number, name, file)
            for number, (name, step) in enumerate(named)
            for file in step.outputs.values()
        ]
        for (_, first, ours), (number, second, theirs) in combinations(written, 2):
            if ours.is_same(theirs) and not getattr(steps[number].asked, "append", False):
                remedy = "; only an append may follow" * (ours.suffix == LIBRARY_SUFFIX)
                raise InputError(
                    f"the steps {first!r} and {second!r} both write {ours.name}{remedy}"
                )
        for number, name, file in written:
            is_library = file.suffix == LIBRARY_SUFFIX  # which its own step knows from its inputs
            refuse_as_input(file, f"the step {name!r}", named[: number + (not is_library)])


def refuse_as_input(file: File, writer: str, readers: Sequence[tuple[str, Step]]) -> None:
    for name, step in readers:
        if step.would_read(file):
            remedy = (
                'put the build first, and search with batches = "${BUILD.batches}"'
                if file.suffix == LIBRARY_SUFFIX
                else "write it elsewhere"
            )
            raise InputError(
                f"{writer} writes {file.name}, among the inputs of {name!r}, so a second run "
                f"would not give the same; {remedy}"
            )


def _public(value: str | list[str]) -> str | list[str]:
    return public_name(value) if isinstance(value, str) else list(map(public_name, value))


def results_of(step: Step, batches: Sequence[int]) -> dict[str, str]:
    """For later steps. An input without rows is in no batch, and no batch has the number 0."""
    results = {"output": step.asked.output}
    if isinstance(step, Building):
        numbers = list(map(str, batches or [0]))
        results |= {"batches": ",".join(numbers), "last-batch": numbers[-1]}
    return results


@contextmanager
def naming(text: StepText) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        error.add_note(f"step {text.name!r}")
        raise
