"""Find out, in bounded time, whether a cluster can run sigsim, and follow its workers."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import dask

from sigsim import __version__
from sigsim.errors import SigsimError
from sigsim.runtime.rates import install_meter

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("sigsim")

CLUSTER_SECONDS = 60
NOTICE_SECONDS = 2


@dataclass
class Changes:
    """Of a cluster's workers, since its client was prepared."""

    joined: int = 0
    left: int = 0


_prepared: WeakKeyDictionary["Client", Changes] = WeakKeyDictionary()


def is_scheduler_file(given: str) -> bool:
    """Rather than an address. A scheduler that is still starting has yet to write it."""
    looks_like_one = given.endswith(".json") or "/" in given
    return "://" not in given and (looks_like_one or os.path.isfile(given))


def cluster_seconds() -> float:
    """How long to wait for a scheduler, and then for a worker."""
    return float(dask.config.get("sigsim.cluster-timeout", CLUSTER_SECONDS))


def prepare(client: "Client") -> Changes:
    """Once for each client."""
    if client not in _prepared:
        from sigsim.runtime.scheduler_plugin import TOPIC, Reporter

        _require_sigsim(client)
        changes = Changes()
        client.register_plugin(Reporter())
        client.subscribe_topic(TOPIC, partial(_note_change, changes))
        on_workers(client, install_meter)
        _prepared[client] = changes
    return _prepared[client]


def require_workers(client: "Client") -> None:
    seconds = cluster_seconds()
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        address = client.scheduler.address
        remedy = f"start some with `dask cuda worker {address}`, or `dask worker` on a CPU"
        raise TimeoutError(
            f"the scheduler at {address} has had no workers for {seconds:g} s; {remedy}"
        ) from None


def on_workers(client: "Client", function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """By address. A worker that dies meanwhile is left out."""
    results = client.run(function, *arguments, on_error="return")
    for place, result in results.items():
        if isinstance(result, OSError) and _stays(client, place):
            advice = "check its --contact-address, and the network"
            raise ConnectionError(f"the scheduler cannot reach the worker {place}; {advice}")
        if isinstance(result, Exception) and not isinstance(result, OSError):
            raise result
    return {place: each for place, each in results.items() if not isinstance(each, Exception)}


def _stays(client: "Client", worker: str) -> bool:
    """The scheduler soon hears of a worker that has died."""
    deadline = time.monotonic() + NOTICE_SECONDS
    while (present := worker in client.nthreads()) and time.monotonic() < deadline:
        time.sleep(NOTICE_SECONDS / 20)
    return present


def _require_sigsim(client: "Client") -> None:
    def installed() -> str:  # nested, so that it is sent whole and needs no sigsim to arrive
        try:
            import sigsim
        except ImportError:
            return ""
        return sigsim.__version__

    found = {f"the worker {place}": each for place, each in on_workers(client, installed).items()}
    found[f"the scheduler {client.scheduler.address}"] = client.run_on_scheduler(installed)
    if wrong := [(place, version) for place, version in found.items() if version != __version__]:
        place, version = wrong[0]
        more = f", and {len(wrong) - 1} more of its processes differ too" if wrong[1:] else ""
        raise SigsimError(
            f"{place} has {f'sigsim {version}' if version else 'no sigsim'}{more}; "
            f"install sigsim {__version__} wherever the cluster runs, and start it again"
        )


def _note_change(changes: Changes, event: tuple[float, dict[str, Any]]) -> None:
    if event[1]["left"]:
        changes.left += 1
        log.info("the worker %s has left; what it held is made again", event[1]["worker"])
    else:
        changes.joined += 1
