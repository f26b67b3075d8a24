"""`${name}` in a job file. A value is put in as text, after the file is parsed, and only once."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sigsim.errors import InputError, listed, shortened, suggestion
from sigsim.jobs.keys import as_text, spelled

NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)(\}?)")
NUMBERS = r"[+-]?[0-9.]+(?:[eE][+-]?[0-9]+)?"
# What cannot change the shape of a filter: a name, or numbers.
BARE = re.compile(rf"\w+|{NUMBERS}(?:, *{NUMBERS})*")
QUOTES = "'\"`"


class Unknown(str):
    """A step's result that is not there yet. It shows as the reference to it."""


Results = Mapping[str, Mapping[str, str]]  # of the earlier steps, by their names


class Variables:
    def __init__(self, assignments: Sequence[str], defaults: Any) -> None:
        self._set: dict[str, str] = {}
        for assignment in assignments:
            name, equals, self._set[name] = assignment.partition("=")
            if not equals or not NAME.fullmatch(name):  # not shown, as it may hold a secret
                raise InputError("--set takes NAME=VALUE, as in --set date=2026-01-31")
        if not isinstance(defaults, dict):
            raise InputError("variables must be a table: [variables]")
        self._defaults: dict[str, str] = {}
        for name, value in defaults.items():
            if (text := as_text(value)) is None:
                raise InputError(f"the variable {name!r} must be text, a number or a date")
            self._defaults[name] = text

    def require_all_used(self, text: str) -> None:
        """A misspelt name would leave the default in force, unnoticed."""
        used = {match[1] for match in REFERENCE.finditer(text) if match[1]}
        for name in self._set.keys() - used:
            raise InputError(f"the job has no variable {name!r}{suggestion(name, used)} to --set")

    def filled(self, value: Any, results: Results, *, as_filter: bool = False) -> Any:
        if isinstance(value, list):
            return [self.filled(each, results) for each in value]
        if isinstance(value, dict):
            return {name: self.filled(each, results) for name, each in value.items()}
        return self._text(value, results, (), as_filter) if isinstance(value, str) else value

    def _text(
        self, template: str, results: Results, within: tuple[str, ...], as_filter: bool
    ) -> str:
        def replacement(match: re.Match[str]) -> str:
            if match[1] is None:
                return "${"
            if not match[2]:
                raise InputError("a ${ is not closed; for those two characters, write $${")
            value = self._value(match[1], results, within)
            if as_filter and match[0] != template and not isinstance(value, Unknown):
                return _as_data(match[1], value, template[: match.start()])
            return value

        return REFERENCE.sub(replacement, template)

    def _value(self, name: str, results: Results, within: tuple[str, ...]) -> str:
        if "." in name:
            return _result(name, results)
        if name in self._set:
            return self._set[name]
        if value := os.environ.get(name):  # cron passes on an unset variable as an empty one
            return value
        if name in within:
            raise InputError(f"the variable {name!r} is defined by itself")
        if name in self._defaults:
            return self._text(self._defaults[name], results, (*within, name), False)
        hint = suggestion(name, [*self._set, *self._defaults])
        places = f"--set {name}=VALUE, the environment or [variables]"
        raise InputError(f"the variable {name!r} has no value{hint}; give it one by {places}")


def _result(reference: str, results: Results) -> str:
    step, _, name = reference.partition(".")
    if step not in results:
        hint = suggestion(step, results)
        raise InputError(f"${{{reference}}}: there is no earlier step {step!r}{hint}")
    if (name := spelled(name)) not in (own := results[step]):
        hint = suggestion(name, own)
        raise InputError(f"${{{reference}}}: that step gives only {listed(own)}{hint}")
    return own[name]


def _as_data(name: str, value: str, before: str) -> str:
    """So that it cannot become part of the filter's logic."""
    quote = ""
    for mark in before:
        if mark in QUOTES and quote in ("", mark):
            quote = "" if quote else mark
    if quote:
        return value.replace(quote, quote * 2)
    if not BARE.fullmatch(value):
        raise InputError(f"${{{name}}} is {shortened(value)}, so in a filter it needs quotes")
    return value
