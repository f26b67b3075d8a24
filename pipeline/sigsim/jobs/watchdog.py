"""Stop a run promptly, on SIGTERM or when its time is up.

The main thread gets an exception, so that it can tidy up. It may be deep in compiled code, where
Python runs no signal handler, so after a few seconds another thread ends the process.
"""

import faulthandler
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Thread, Timer, main_thread
from typing import Any

from sigsim.jobs.failures import Stopped

GRACE_SECONDS = 5
LAST_WORDS_SECONDS = 5
AGAIN_SECONDS = 0.02


class Watchdog:
    def __init__(self, last_words: Callable[[Stopped], None]) -> None:
        self._last_words, self._started = last_words, time.monotonic()
        self._cause: Stopped | None = None
        self._raised = False
        self._timer: Timer | None = None

    @property
    def stopping(self) -> bool:
        return self._cause is not None

    @contextmanager
    def watching(self) -> Iterator[None]:
        signals, self._sender = socket.socketpair()
        self._sender.setblocking(False)
        wakeup = signal.set_wakeup_fd(self._sender.fileno())
        handler = signal.signal(signal.SIGTERM, self._interrupt)
        self._unraisable, sys.unraisablehook = sys.unraisablehook, self._note_unraisable
        Thread(target=self._watch, args=[signals], daemon=True).start()
        try:
            yield
        finally:
            self._raised = True
            if self._timer:
                self._timer.cancel()
            # Once it is stopping it stays on guard: Python would wait for running tasks at exit.
            if not self.stopping:
                faulthandler.cancel_dump_traceback_later()
                sys.unraisablehook = self._unraisable
                signal.signal(signal.SIGTERM, handler)
                signal.set_wakeup_fd(wakeup)
                self._sender.close()

    def limit(self, seconds: float) -> None:
        """Counted from the start of the run."""
        left = max(0, self._started + seconds - time.monotonic())
        cause = Stopped("timed out", f"the run has taken longer than --timeout, {seconds:g} s")
        self._timer = later(left, partial(self.stop, cause))
        # This one needs no Python, in case compiled code holds on to the interpreter.
        faulthandler.dump_traceback_later(left + GRACE_SECONDS + LAST_WORDS_SECONDS, exit=True)

    def stop(self, cause: Stopped) -> None:
        """From any thread."""
        if not (self._cause or self._raised):
            self._cause = cause
            self._sender.send(bytes([signal.SIGTERM]))
            _signal_main_thread()

    def _note_unraisable(self, lost: Any) -> None:
        """Python drops an exception that lands in a finaliser, so it is raised again."""
        if isinstance(lost.exc_value, Stopped):
            self._raised = False
            later(AGAIN_SECONDS, _signal_main_thread)
        elif not self.stopping:  # or it is most likely what the first has left half done
            self._unraisable(lost)

    def _interrupt(self, number: int, frame: object) -> None:
        if not self._raised:  # a second signal must not cut the tidying short
            self._raised = True
            raise self._noted_cause()

    def _noted_cause(self) -> Stopped:
        self._cause = self._cause or Stopped("stopped", "by SIGTERM")
        return self._cause

    def _watch(self, signals: socket.socket) -> None:
        with signals:
            while (number := signals.recv(1)) != bytes([signal.SIGTERM]):
                if not number:
                    return
            cause = self._noted_cause()
            time.sleep(GRACE_SECONDS)
        later(LAST_WORDS_SECONDS, partial(os._exit, 1))
        try:
            self._last_words(cause)
        finally:
            _kill_children()
            os._exit(1)


def later(seconds: float, function: Callable[[], object]) -> Timer:
    timer = Timer(seconds, function)
    timer.daemon = True
    timer.start()
    return timer


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)
    else:  # which also wakes it from any wait
        signal.pthread_kill(main_thread().ident or 0, signal.SIGTERM)


def _kill_children() -> None:
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
