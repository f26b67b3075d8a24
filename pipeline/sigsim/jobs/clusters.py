"""The cluster that a run uses: starting or joining it, watching it, and its performance report."""

import logging
import signal
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

import psutil

from sigsim.errors import counted
from sigsim.inputs.files import File
from sigsim.jobs.failures import Stopped, followed_by
from sigsim.jobs.report import Report
from sigsim.jobs.settings import Settings
from sigsim.jobs.watchdog import Watchdog, later
from sigsim.runtime.devices import this_machine, worker_machines
from sigsim.runtime.readiness import cluster_seconds, on_workers, prepare
from sigsim.steps.publishing import replacing

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("sigsim")

SILENT = logging.CRITICAL + 1
POLLS = 6  # within --cluster-timeout; the scheduler logs each
CLOSING_SECONDS = 0.5  # by which a nanny knows not to start another worker


def wants_cluster(settings: Settings, *, watched: bool) -> bool:
    """One command on one GPU is quicker without. watched: someone may look at its dashboard."""
    if settings.workers is not None:
        return settings.workers > 0
    if watched or settings.scheduler is not None or settings.new_cluster:
        return True
    if settings.device == "cpu" or not find_spec("dask_cuda"):
        return False
    return this_machine().gpus > 1 and not this_machine().problem


@contextmanager
def on_cluster(settings: Settings, report: Report, watchdog: Watchdog) -> Iterator[None]:
    from sigsim.runtime.cluster import connect

    # A worker's error comes back to us and is reported once.
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(SILENT)
    options = {} if settings.scheduler else {"silence_logs": SILENT}
    options |= settings.new_cluster
    with warnings.catch_warnings():  # the link below says where it has gone
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")
        client = connect(
            settings.scheduler, workers=settings.workers, device=settings.device, **options
        )
    with client:
        workers, changes = worker_machines(), prepare(client)
        if client.cluster:
            on_workers(client, _ignore_interrupts)
        report.cluster = facts = {
            "scheduler": client.scheduler.address,
            "dashboard": (link := _dashboard_link(client)),
            "workers": len(workers),
            "gpus": sorted({each.gpu_name for each in workers.values() if each.gpu_name}),
            "workers_lost": 0,
        }
        count = counted(len(workers), "worker")
        log.info(
            "%s at %s; %s",
            count,
            facts["scheduler"],
            f"dashboard at {link}" if link else "no dashboard",
        )
        done = Event()
        Thread(target=_watch_workers, args=(client, watchdog, done), daemon=True).start()
        try:
            yield
        except BaseException:
            if client.cluster:  # closing it would wait for tasks that no one wants any more
                later(CLOSING_SECONDS, partial(_kill, list(client.cluster.workers.values())))
            raise
        finally:
            done.set()
            facts["workers_lost"] = changes.left


@contextmanager
def performance_report(file: File, title: str) -> Iterator[None]:
    import distributed

    with TemporaryDirectory() as folder:
        # With its scripts inline, so that it opens where there is no internet.
        recorder = distributed.performance_report(
            draft := Path(folder, "report.html"), mode="inline"
        )

        def publish() -> None:
            # Left to itself, it would show this function as the calling code.
            distributed.default_client().sync(recorder.__aexit__, None, None, None, code=title)
            with replacing(file) as stream:
                stream.write(draft.read_bytes())

        recorder.__enter__()
        with followed_by(publish):
            yield


def _kill(nannies: Sequence[Any]) -> None:
    for nanny in nannies:
        with suppress(psutil.Error):
            if process := nanny.pid:  # None once it has ended
                psutil.Process(process).kill()


def _dashboard_link(client: "Client") -> str | None:
    try:
        return client.dashboard_link
    except (KeyError, AssertionError):
        return None


def _watch_workers(client: Any, watchdog: Watchdog, done: Event) -> None:
    """A scheduler keeps tasks waiting for ever if its workers are all gone, or all paused."""
    from sigsim.runtime.scheduler_plugin import stall

    seconds, since, earlier = cluster_seconds(), time.monotonic(), None
    while not done.wait(seconds / POLLS):
        try:
            held = client.run_on_scheduler(stall)
        except Exception:  # a lost scheduler fails the run by itself
            continue
        if held is None or held != earlier:  # while they spill, they may yet go on
            since, earlier = time.monotonic(), held
        elif time.monotonic() - since > seconds:
            paused = f"all workers have been paused for {seconds:g} s; raise their --memory-limit"
            gone = f"the cluster has had no workers for {seconds:g} s"
            watchdog.stop(Stopped("failed", paused if held else gone))


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, but it is for the run to stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
