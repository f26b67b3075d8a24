"""A file of weights: .npy; or text with a number a line, one line of numbers, or `name,number`."""

import csv
import re
from pathlib import Path

import numpy as np

from sigsim.errors import InputError

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
FORMS = "give a number a line, one line of numbers, or a name and a number a line"


def read_weights(path: Path | None) -> np.ndarray | dict[str, float] | None:
    if path is None:
        return None
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path, allow_pickle=False)
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        lines = _lines(text)
    except (OSError, ValueError, EOFError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"the weights in {path} cannot be read: {cause}") from None
    if not lines:
        raise InputError(f"{path} holds no weights; {FORMS}")

    if len(lines) > 1 and not any(_is_value(cell) for cell in lines[0][1]):
        (_, header), *lines = lines
        line, cells = lines[0]
        if len(lines) == 1 and len(header) == len(cells) > 1 and _is_value(cells[0]):
            lines = [(line, list(pair)) for pair in zip(header, cells, strict=True)]
    if len(lines) == 1 and _is_value(lines[0][1][0]):
        line, cells = lines[0]
        return np.array([_number(word, path, line) for cell in cells for word in cell.split()])
    named = len(lines[0][1]) == 2 and not NUMBER.fullmatch(lines[0][1][0])
    weights: dict[str, float] = {}
    for line, cells in lines:
        if len(cells) != 1 + named:
            raise InputError(f"{path}, line {line}: found {cells}; {FORMS}, with . for decimals")
        name = cells[0] if named else str(line)
        if name in weights:
            raise InputError(f"{path}, line {line}: {name!r} has a weight already")
        weights[name] = _number(cells[-1], path, line)
    return weights if named else np.array(list(weights.values()))


def _lines(text: str) -> list[tuple[int, list[str]]]:
    """The lines that hold something, with their numbers, as cells."""
    separator = next((mark for mark in "\t;" if mark in text), ",")
    lines = []
    for number, line in enumerate(text.splitlines(), start=1):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not line.startswith("# "):
            lines.append((number, cells))
    return lines


def _is_value(cell: str) -> bool:
    numbers = bool(cell) and all(NUMBER.fullmatch(word) for word in cell.split())
    return numbers or cell.lower() in ("nan", "na", "inf", "-inf")


def _number(cell: str, path: Path, line: int) -> float:
    if not NUMBER.fullmatch(cell) or not 0 <= float(cell) < np.inf:
        raise InputError(f"{path}, line {line}: {cell!r} is not a weight of 0 or more; {FORMS}")
    return float(cell)
