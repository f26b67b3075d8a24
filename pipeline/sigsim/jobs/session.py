"""One run of a command or a job, from its options to its report."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Any

from sigsim.errors import InputError
from sigsim.jobs.failures import Stopped, failure_of
from sigsim.jobs.report import Entry, Report
from sigsim.jobs.watchdog import Watchdog
from sigsim.steps import step_of
from sigsim.terminal import tell

# The rest is imported once the watchdog is on guard, and not for `--help`.
if TYPE_CHECKING:
    from sigsim.inputs.files import File

RECORDS = {"report": (".json",), "performance_report": (".html",)}


class Session:
    def __init__(self, command: str, *, dry: bool) -> None:
        """dry: the files of the run are checked, but not written."""
        self._dry = dry
        self.report, self.watchdog = Report(command), Watchdog(self._last_words)
        self.exits = ExitStack()
        self.files: dict[str, File] = {}  # of the RECORDS
        self._parents = command == "run"  # a job makes the folders that it writes in
        self._connected, self._ended, self._ending = False, False, Lock()

    def begin_report(self, options: Mapping[str, Any]) -> None:
        """First of all, so that any failure is in it, and a kill leaves no earlier run's "done"."""
        from sigsim.inputs.files import located
        from sigsim.steps.publishing import make_parents

        if options["report"] is None:
            return
        file, scheduler = self._checked_record("report", options), options["scheduler"]
        if scheduler and "://" not in scheduler and file.is_same(located(scheduler, None)):
            raise InputError(f"the report {file.name} is also the scheduler file")
        if not self._dry:
            make_parents(file)
            self.files["report"] = file
            self.save_report()

    def _checked_record(self, name: str, options: Mapping[str, Any]) -> File:
        from sigsim.steps.opening import storage_options
        from sigsim.steps.publishing import check_output, output_at

        file = output_at(options[name], RECORDS[name], storage_options(options["storage_options"]))
        check_output(file, [], parents=self._parents)
        return file

    def configure(self, options: Mapping[str, Any]) -> None:
        import dask

        from sigsim.jobs.settings import checked_settings

        self.settings = settings = checked_settings(options)
        if options[name := "performance_report"] is not None:
            self.files[name] = self._checked_record(name, options)
        if settings.seconds:
            self.watchdog.limit(settings.seconds)
        changes: dict[str, Any] = {}
        if settings.cluster_seconds:
            changes["sigsim.cluster-timeout"] = settings.cluster_seconds
        if dask.config.get("sigsim.progress", None) is None and not sys.stderr.isatty():
            changes["sigsim.progress"] = "log"
        self.exits.enter_context(dask.config.set(changes))

    def connect(self, *, watched: bool) -> None:
        """Once, to the cluster if there is to be one."""
        from sigsim.jobs.clusters import on_cluster, performance_report, wants_cluster
        from sigsim.steps.publishing import make_parents

        file = self.files.get("performance_report")
        if self._connected or not wants_cluster(self.settings, watched=watched or bool(file)):
            return
        self._connected = True
        self.exits.enter_context(on_cluster(self.settings, self.report, self.watchdog))
        if file and not self._dry:
            make_parents(file)
            self.exits.enter_context(performance_report(file, f"sigsim {self.report.command}"))

    def save_report(self, status: str = "running", error: BaseException | None = None) -> None:
        if file := self.files.get("report"):
            from sigsim.steps.publishing import replacing

            with replacing(file) as stream:
                stream.write(self.report.as_json(status, failure_of(error) if error else None))

    def end(self, error: BaseException | None) -> bool:
        """False if it has ended already."""
        with self._ending:
            if self._ended:
                return False
            try:
                self.save_report(failure_of(error).status if error else "done", error)
            except Exception as problem:
                if error is None:
                    raise
                tell(f"the report cannot be written: {problem}")
            self._ended = True
            return True

    def _last_words(self, cause: Stopped) -> None:
        if self.end(cause):
            failure_of(cause).tell()


@contextmanager
def attended(command: str, *, dry: bool = False) -> Iterator[Session]:
    session = Session(command, dry=dry)
    with session.watchdog.watching():
        try:
            with session.exits:
                yield session
            session.end(None)
        except BaseException as error:
            session.end(error)
            raise


def run_command(command: str, **options: Any) -> None:
    with attended(command) as session:
        session.report.entries.append(entry := Entry(command, command))
        session.begin_report(options)
        session.configure(options)
        step = step_of(command, options)
        with entry.running(step):
            step.check_files(parents=False)
            session.connect(watched=False)
            step.run()
