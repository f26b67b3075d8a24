"""Run a job's steps in order, but for those that are done."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from sigsim.errors import InputError
from sigsim.inputs.files import File, located
from sigsim.jobs.failures import followed_by
from sigsim.jobs.job import Job, absolute, naming, refuse_as_input, results_of
from sigsim.jobs.job_file import JobFile
from sigsim.jobs.keys import Grammar
from sigsim.jobs.report import Entry
from sigsim.jobs.session import Session
from sigsim.jobs.state import Memory
from sigsim.runtime.locks import locked
from sigsim.runtime.tasks import stage
from sigsim.steps.building import Building
from sigsim.steps.opening import storage_options
from sigsim.steps.output import TABLES, write_rows
from sigsim.steps.publishing import check_output, make_parents, output_at
from sigsim.steps.rejects import Rejects
from sigsim.steps.step import Step

log = logging.getLogger("sigsim")

STATE = ".sigsim"
SUMMARY = ("rows_read", "rows_skipped", "queries", "hits", "rows_written")


def open_job(
    session: Session,
    grammar: Grammar,
    path: Path,
    variables: Sequence[str],
    options: Mapping[str, Any],
) -> Job:
    """From here on, paths are relative to the job's folder."""
    overrides, session.report.job = absolute(options), str(path.absolute())
    unset = dict.fromkeys(grammar.job)
    try:
        file = JobFile(path, grammar, variables)
        session.exits.enter_context(chdir(path.absolute().parent))
        for key in ("report", "storage_options"):
            with suppress(InputError):  # it is raised again below, and then goes in the report
                unset |= file.settings(only=[key])
    finally:
        session.begin_report(unset | overrides)
    job = Job(file, grammar, overrides)
    session.report.entries += [Entry(text.name, text.command) for text in job.texts]
    session.configure(job.settings)
    return job


class Runner:
    """Making one checks every step, so that a slip in the last does not show hours later."""

    def __init__(self, session: Session, job: Job, *, force: bool) -> None:
        self.session, self.job, self._force = session, job, force
        state = located(str(job.settings["state"] or STATE), None)
        if not state.local:
            raise InputError(f"the state must be on a disk, not at {state.name}")
        self._state = Path(state.path, Path(job.file.name).stem)
        own = state._replace(path=str(self._state), name=f"{state.name} (see --state)")
        own.require_writable(parents=True)
        self._rejected = self._rejected_file(job.checked_steps())

    def run(self) -> None:
        self._state.mkdir(parents=True, exist_ok=True)
        results: dict[str, Mapping[str, str]] = {}
        with locked(self._state, "run", self.job.file.name), followed_by(self._list_rejected):
            for number, entry in enumerate(self.session.report.entries):
                with naming(text := self.job.texts[number]):
                    step = self.job.step(text, results)
                    with entry.running(step):
                        self._run_step(number, step, entry)
                results[text.name] = results_of(step, step.figures.get("batches", ()))
                log.info("step %s: %s", text.name, _summary(entry, step))
                self.session.save_report()

    def _run_step(self, number: int, step: Step, entry: Entry) -> None:
        memory = self.memory(number, step)
        if self.is_done(memory, step):
            entry.status = "unchanged"
            return
        self.session.connect(watched=True)
        log.info("step %s: started", entry.name)
        self.session.save_report()
        for file in step.outputs.values():
            make_parents(file)
        memory.begin(afresh=self._force)
        step.before_publishing = memory.note_publishing
        with stage(entry.name):
            step.run(memory.pieces)
        memory.note_done()

    def memory(self, number: int, step: Step) -> Memory:
        text = self.job.texts[number]
        return Memory(self._state / text.name, step, self.job.decisive(text, step))

    def is_done(self, memory: Memory, step: Step) -> bool:
        """If not, its files are checked."""
        done = not step.find.awaited and memory.is_done()
        if done and not self._force:
            step.figures |= memory.figures
            return True
        if isinstance(step, Building) and memory.has_published:
            step.allow_repeat()
        step.check_files(parents=True)
        return False

    def _rejected_file(self, checked: Sequence[Step]) -> File | None:
        settings = self.job.settings
        if settings["rejected"] is None:
            return None
        file = output_at(settings["rejected"], TABLES, storage_options(settings["storage_options"]))
        check_output(file, [], parents=True)
        steps = [(t.name, step) for t, step in zip(self.job.texts, checked, strict=True)]
        refuse_as_input(file, "rejected", steps)
        if any(file.is_same(each) for _, step in steps for each in step.outputs.values()):
            raise InputError(f"rejected and a step both write {file.name}")
        return file

    def _list_rejected(self) -> None:
        if self._rejected is None:
            return
        tables = []
        for entry in self.session.report.entries:
            rows = entry.step.rejected() if entry.step else Rejects().listed([])
            name = pa.repeat(pa.scalar(entry.name, pa.large_string()), len(rows))
            tables.append(rows.add_column(0, "step", name))
        make_parents(self._rejected)
        write_rows(iter([pa.concat_tables(tables)]), self._rejected)


def _summary(entry: Entry, step: Step) -> str:
    if entry.status == "unchanged":
        return "unchanged, so skipped"
    counts = (f"{step.figures[n]:,} {n.replace('_', ' ')}" for n in SUMMARY if n in step.figures)
    return f"done in {entry.seconds:,.1f} s; {', '.join(counts)}"
