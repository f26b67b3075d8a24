"""For tests with real processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
from dask.utils import key_split
from distributed import WorkerPlugin

COMMAND = [sys.executable, "-m", "sigsim"]
ANY_PORT = {"dashboard_address": "127.0.0.1:0"}
PATIENCE = 120  # seconds, only ever used up by a failing test


def start(*arguments, **options):
    line = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(line, stderr=subprocess.PIPE, text=True, **options)


def read_until(process, words):
    for line in process.stderr:
        if words in line:
            return line
    raise AssertionError(f"it ended without saying {words!r}")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def killer(marker, stage, count):
    """A plugin by which the first worker to start that many tasks of a stage dies in the last."""

    class Killer(WorkerPlugin):  # local, so that it reaches the workers whole
        started = 0

        def transition(self, key, start, finish, **details):
            if finish == "executing" and key_split(key) == stage:
                self.started += 1
                if self.started == count and not Path(marker).exists():
                    Path(marker).touch()
                    os.kill(os.getpid(), signal.SIGKILL)

    return Killer()
