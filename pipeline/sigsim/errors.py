"""The errors that sigsim raises, and the checks and phrases that their messages share."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import islice
from numbers import Integral, Real
from typing import Any

MOST_COMPARED = 10_000
# With Unicode's line breaks, its marks that reorder text, and the bytes of a bad file name.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class SigsimError(Exception):
    """The request cannot be met as it stands; trying it again will not help."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Otherwise Dask cannot rebuild a worker's error whose class has two bases.
        return type(self), self.args, self.__dict__


class InputError(SigsimError, ValueError):
    """Bad data or a bad option."""


class MissingFileError(InputError, FileNotFoundError):
    pass


class NoRowsError(InputError):
    """An input has no rows, nor a feature space without them. Among others, it is passed over."""


class DeviceError(SigsimError, RuntimeError):
    """The device that was asked for cannot be used."""


class ResultTooLargeError(SigsimError, MemoryError):
    """The result would not fit in memory."""


class SkippedRowWarning(UserWarning):
    """A row was left out, as `on_error="skip"` asks."""


def is_transient(error: BaseException) -> bool:
    """Whether the disk or the network failed. Decoders raise a bare OSError for bad data."""
    damaged = type(error) is OSError or type(error).__name__ == "BadGzipFile"
    return isinstance(error, OSError) and (bool(error.errno) or not damaged)


def printable(value: object) -> str:
    return CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value))


def shortened(value: object, most: int = 80) -> str:
    """The end is kept too, since that is where paths differ."""
    text, half = repr(value), (most - 3) // 2
    return text if len(text) <= most else f"{text[:half]}...{text[-half:]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[object], most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(shortened, names[:most])) + rest or "none"


def suggestion(name: object, choices: Collection[str]) -> str:
    folded = {choice.casefold(): choice for choice in islice(choices, MOST_COMPARED)}
    near = get_close_matches(str(name).casefold(), folded, n=1)
    return f" (did you mean {folded[near[0]]!r}?)" if near else ""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(value, choices)
        raise InputError(f"{option} must be one of {listed(choices)}, not {value!r}{hint}")


def require_columns(wanted: Iterable[str], present: Sequence[str], source: str) -> None:
    known = set(present)
    for name in wanted:
        if name not in known:
            hint = suggestion(name, present)
            raise InputError(f"{source} has no column {name!r}{hint}; it has {listed(present)}")


def require_count(option: str, value: object, least: int = 1) -> None:
    """Unless it is None."""
    if value is not None:
        checked_count(option, value, least)


def checked_count(option: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def require_flag(option: str, value: object) -> None:
    if not isinstance(value, bool) and type(value).__name__ != "bool":  # NumPy's
        raise InputError(f"{option} must be True or False, not {value!r}")


def checked_number(option: str, value: Any, lowest: float, highest: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not lowest <= float(value) <= highest
    ):
        raise InputError(f"{option} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return float(value)


def require_package(module: str, extra: str, source: str, doing: str = "reading") -> None:
    if find_spec(module) is None:
        raise SigsimError(f"{doing} {source} needs {module}; install sigsim's {extra} extra")
