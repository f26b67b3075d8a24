"""The keys of a job file, read off the commands' own signatures, and the values that they take."""

import inspect
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args

from sigsim.errors import InputError, shortened

REQUIRED = inspect.Parameter.empty
# What the command line has to squeeze into one word, TOML can spell out.
LISTS = ("library", "queries", "batches", "columns", "signature")  # and names that end so
TABLES = ("storage_options",)
WANTED = {bool: "true or false", int: "a whole number", float: "a number"}


class Key(NamedTuple):
    name: str  # as in Python
    kind: Any
    default: Any
    positional: bool

    def converted(self, value: Any) -> Any:
        """Text stands for any type, since that is what a variable gives."""
        many = self.kind == list[str]
        if isinstance(value, list) and value and (many or self.name.endswith(LISTS)):
            return [self._one(str, each) for each in value]
        if isinstance(value, dict) and self.name in TABLES:
            return value
        return [self._one(str, value)] if many else self._one(self.kind, value)

    def _one(self, kind: Any, value: Any) -> Any:
        if kind is bool and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        if kind in (int, float) and type(value) in (str, int, kind):
            with suppress(ValueError, OverflowError):
                return kind(value)
        if kind in (str, Path) and (text := as_text(value)) is not None and type(value) is not bool:
            return kind(text)
        found = "" if self.name in TABLES else f", not {shortened(value)}"
        raise InputError(f"{spelled(self.name)} must be {WANTED.get(kind, 'text')}{found}")


class Grammar(NamedTuple):
    job: Mapping[str, Key]  # at the top of the file
    commands: Mapping[str, Mapping[str, Key]]


def keys_of(command: Callable[..., Any], without: Container[str] = ()) -> dict[str, Key]:
    keys = {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind, typers = get_args(parameter.annotation)
        if isinstance(kind, UnionType):
            (kind,) = (each for each in get_args(kind) if each is not NoneType)
        if name not in without:
            keys[name] = Key(name, kind, parameter.default, "Argument" in type(typers).__name__)
    return keys


def as_text(value: Any) -> str | None:
    """Of any single value that TOML has."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, str | int | float) else None


def spelled(name: str) -> str:
    return name.replace("_", "-")
