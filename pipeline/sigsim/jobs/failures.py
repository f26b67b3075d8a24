"""What to say of a run that did not finish, and its exit status."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sigsim.errors import SigsimError
from sigsim.redaction import plain_error
from sigsim.terminal import tell

LOST_CLUSTER = {
    "CommClosedError",
    "FutureCancelledError",
    "FuturesCancelledError",
    "ClosedClientError",
}


class Stopped(BaseException):
    """From outside. No `except Exception` may hold it up."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Failure(NamedTuple):
    status: str
    exit_status: int
    message: str
    trace: str = ""  # of a fault that nothing here foresaw

    def tell(self) -> None:
        for line in self.trace.splitlines():
            tell(line)
        tell(f"{'error' if self.exit_status == 2 else self.status}: {self.message}")


def failure_of(error: BaseException) -> Failure:
    kind = type(error)
    where = "".join(f"{note}: " for note in getattr(error, "__notes__", ()) if note[:5] == "step ")
    if isinstance(error, Stopped):
        return Failure(error.status, 1, f"{where}{error}")
    if isinstance(error, KeyboardInterrupt):
        return Failure("stopped", 130, f"{where}interrupted")
    if isinstance(error, SigsimError):
        return Failure("failed", 2, f"{where}{error}")
    if kind.__name__ == "KilledWorker":
        cause = "most likely for want of memory; try a smaller --partition-rows"
        return Failure("failed", 1, f"{where}each worker that took one task died, {cause}")
    if kind.__name__ in LOST_CLUSTER:
        return Failure("failed", 1, f"{where}the connection to the cluster was lost")
    if isinstance(plain := plain_error(error) or error, OSError):
        return Failure("failed", 1, f"{where}{plain}")
    trace = "".join(traceback.format_exception(error))
    return Failure("failed", 1, f"{where}{kind.__name__}: {error}", trace)


@contextmanager
def followed_by(action: Callable[[], None]) -> Iterator[None]:
    """Also after a failure, but not in a run that has to stop at once."""
    try:
        yield
    except Exception:
        with suppress(Exception):  # the run's own error matters more
            action()
        raise
    action()
