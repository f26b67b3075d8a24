"""The errors that sigsim raises, and the checks and phrases that their messages share."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class SigsimError(Exception):
    """The request cannot be met as it stands; trying it again will not help."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Otherwise Dask cannot rebuild a worker's error whose class has two bases.
        return type(self), self.args, self.__dict__


class InputError(SigsimError, ValueError):
    """Bad data or a bad option."""


class MissingFileError(InputError, FileNotFoundError):
    pass


class UnknownWidthError(InputError):
    """An input has no rows, and nothing else that tells its width."""


class DeviceError(SigsimError, RuntimeError):
    """The device that was asked for cannot be used."""


class ResultTooLargeError(SigsimError, MemoryError):
    """The result would not fit in memory."""


def listed(names: Iterable[object], most: int = 12) -> str:
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest or "none"


def suggestion(name: object, choices: Collection[str]) -> str:
    near = get_close_matches(str(name), choices, n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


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


def require_count(option: str, value: object) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{option} must be a whole number of 1 or more, not {value!r}")
