"""Read a job file: the run's options at the top, then `[variables]` and `[steps.NAME]`."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sigsim.errors import InputError, listed, suggestion
from sigsim.jobs.keys import REQUIRED, Grammar, Key, spelled
from sigsim.jobs.variables import NAME, Results, Variables

SECTIONS = ("variables", "steps")
FILTERS = ("where", "query_where")


class StepText(NamedTuple):
    """As the file has it, with its variables still in it."""

    name: str
    command: str
    given: dict[str, Any]


class JobFile:
    def __init__(self, path: Path, grammar: Grammar, assignments: Sequence[str]) -> None:
        self.name, self._grammar = str(path), grammar
        try:
            self._text = path.read_text(encoding="utf-8-sig")
            self._top = tomllib.loads(self._text)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8, as TOML must be; save it so") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}") from None
        with self._naming():
            self._variables = Variables(assignments, self._top.get("variables", {}))

    def settings(self, only: Sequence[str] | None = None) -> dict[str, Any]:
        """Those that the file gives, or just some of them."""
        given = {key: value for key, value in self._top.items() if key not in SECTIONS}
        with self._naming():
            if only is None:
                self._variables.require_all_used(self._text)
                _refuse_unknown(given, [*self._grammar.job, *SECTIONS], self._belongs_in_a_step)
            return {
                name: self._grammar.job[name].converted(self._variables.filled(value, {}))
                for name, value in _by_name(given).items()
                if only is None or name in only
            }

    def steps(self) -> list[StepText]:
        tables = self._top.get("steps")
        with self._naming():
            if not tables or not isinstance(tables, dict):
                raise InputError("a job needs steps, each under a heading such as [steps.screen]")
        return [self._step(name, table) for name, table in tables.items()]

    def keys(self, step: StepText) -> Mapping[str, Key]:
        return self._grammar.commands[step.command]

    def filled(self, step: StepText, results: Results) -> dict[str, Any]:
        """What the step gives, with values for its variables."""
        return {
            name: self._variables.filled(value, results, as_filter=name in FILTERS)
            for name, value in step.given.items()
        }

    def _step(self, name: str, table: Any) -> StepText:
        commands = self._grammar.commands
        with self._naming(f"step {name!r}: "):
            if not isinstance(table, dict):
                raise InputError("a step is a table, under a heading such as [steps.screen]")
            if not NAME.fullmatch(name):
                raise InputError("a step's name is a letter, then letters, digits, - or _")
            given = dict(table)
            command = given.pop("command", name if name in commands else None)
            if command is None:
                if near := next((key for key in given if suggestion(key, ["command"])), None):
                    raise InputError(f"there is no key {near!r} (did you mean 'command'?)")
                raise InputError(f"it needs a command, one of {listed(commands)}")
            if not isinstance(command, str) or command not in commands:
                hint = " (to append, use 'build' with append = true)" * (command == "append")
                hint = hint or suggestion(command, commands)
                raise InputError(
                    f"command must be one of {listed(commands)}, not {command!r}{hint}"
                )
            keys = commands[command]
            _refuse_unknown(given, list(keys), self._belongs_elsewhere)
            given = _by_name(given)
            for key in keys.values():
                if (key.default is REQUIRED or key.name == "output") and key.name not in given:
                    raise InputError(f"{command} needs the key {spelled(key.name)!r}")
        return StepText(name, command, given)

    def _belongs_in_a_step(self, name: str) -> str:
        known = any(name in keys for keys in self._grammar.commands.values())
        return "; it belongs in a step" * known

    def _belongs_elsewhere(self, name: str) -> str:
        if name in self._grammar.job:
            return "; it belongs at the top of the file, above the first heading"
        takers = [command for command, keys in self._grammar.commands.items() if name in keys]
        return f"; it belongs to {' and '.join(takers)}" if takers else ""

    @contextmanager
    def _naming(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {place}{error}") from None


def _refuse_unknown(
    given: Mapping[str, Any], known: Sequence[str], elsewhere: Callable[[str], str]
) -> None:
    for key in given:
        if (name := key.replace("-", "_")) not in known:
            hint = "" if isinstance(given[key], dict) else elsewhere(name)
            hint = hint or suggestion(key, list(map(spelled, known)))
            raise InputError(f"there is no key {key!r} here{hint}")


def _by_name(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keys are spelled with - or with _."""
    named: dict[str, Any] = {}
    for key, value in given.items():
        if (name := key.replace("-", "_")) in named:
            raise InputError(f"{spelled(name)} is given twice")
        named[name] = value
    return named
