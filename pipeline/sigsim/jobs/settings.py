"""The options of a whole run, checked."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from dask.utils import parse_bytes, parse_timedelta

from sigsim.errors import InputError, require_choice, require_count
from sigsim.jobs.keys import spelled
from sigsim.runtime.devices import DEVICES

SIZES = ("memory_limit", "device_memory_limit", "rmm_pool_size")
LONGEST_SECONDS = 1e9  # that a timer takes
LOOPBACK = "127.0.0.1"


class Settings(NamedTuple):
    device: str
    scheduler: str | None
    workers: int | None
    new_cluster: dict[str, Any]  # Dask's options, if any are given
    cluster_seconds: float | None
    seconds: float | None


def checked_settings(given: Mapping[str, Any]) -> Settings:
    device, scheduler, workers = given["device"] or "auto", given["scheduler"], given["workers"]
    require_choice("device", device, DEVICES)
    require_count("workers", workers, least=0)
    options: dict[str, Any] = {
        name: _size(name, given[name]) for name in SIZES if given[name] is not None
    }
    if given["local_directory"] is not None:
        options["local_directory"] = given["local_directory"]
    if given["dashboard_address"] is not None:
        options["dashboard_address"] = _listening_address(given["dashboard_address"])
    if scheduler is not None and workers is not None:
        raise InputError("give --scheduler or --workers, not both")
    if options and (scheduler is not None or workers == 0):
        other = "--workers 0" if workers == 0 else "--scheduler"
        raise InputError(f"{_flag(next(iter(options)))} is for a new cluster, so not with {other}")
    if workers == 0 and given["performance_report"] is not None:
        raise InputError("--performance-report is a cluster's, so it cannot go with --workers 0")
    times = (_seconds(name, given[name]) for name in ("cluster_timeout", "timeout"))
    return Settings(device, scheduler, workers, options, *times)


def _seconds(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        seconds = parse_timedelta(text) if re.search(r"\d", text) else math.nan
    except (ValueError, LookupError):
        seconds = math.nan
    if not 0 < seconds < LONGEST_SECONDS:
        raise InputError(f"{_flag(option)} must be a time such as 45s, 90m or 2h, not {text!r}")
    return seconds


def _size(option: str, text: str) -> float:
    """Bytes, or as a float a share of all there is."""
    try:
        size = float(text) if re.fullmatch(r"[\d.]+", text) else parse_bytes(text)
        if size >= 0 and re.search(r"\d", text):
            return size if 0 < size <= 1 else int(size)
    except (ValueError, OverflowError):
        pass
    wanted = "a size such as 24GB, or a share such as 0.8"
    raise InputError(f"{_flag(option)} must be {wanted}, not {text!r}")


def _listening_address(text: str) -> str:
    """Without a host it is this machine's alone, where Dask would take every interface."""
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) >= 2**16 or "/" in host:
        wanted = "a port, or a host and a port such as 0.0.0.0:8787"
        raise InputError(f"--dashboard-address must be {wanted}, not {text!r}")
    return f"{host or LOOPBACK}:{port}"


def _flag(option: str) -> str:
    return f"--{spelled(option)}"
