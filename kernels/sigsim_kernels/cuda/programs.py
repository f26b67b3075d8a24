"""The kernels' source text and compile-time settings. Needs neither CuPy nor a GPU."""

import re
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from sigsim_kernels.queries import SMALLEST_EXPONENT

COMPILER_OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")
TILE_ROWS = 1024
PLANE_PASSES = 8  # so that a thread block's planes stay in the L1 cache
WIDEST_FILTERED = 8192  # beyond this, 16 queries no longer fit a warp's registers

_SHARED = {"TILE_ROWS": TILE_ROWS, "NEVER": 2**15 - 1, "SMALLEST_EXPONENT": SMALLEST_EXPONENT}
_C_TYPES = {
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


class Program(NamedTuple):
    """The kernel `name` of `name`.cu, with its macros."""

    name: str
    macros: tuple[tuple[str, object], ...] = ()
    threads: int = 256

    def source(self) -> str:
        macros = {**_SHARED, "THREADS": self.threads, **dict(self.macros)}
        lines = [
            f"typedef {_C_TYPES[value.name]} {name};"
            if isinstance(value, np.dtype)
            else f"#define {name} ({value})"
            for name, value in macros.items()
        ]
        return "\n".join([*lines, _with_includes(f"{self.name}.cu", set())])


BIT_POPCOUNT = Program("bit_popcount")
KEEP_BEST = Program("keep_best")
LEAST_SHARED = Program("least_shared")


def general(layout: str, value: np.dtype, column: np.dtype, total: np.dtype) -> Program:
    macros = (("LAYOUT", layout), ("Value", value), ("Column", column), ("Sum", total))
    return Program("general", macros)


def bit_planes(chunks: int, plane_pairs: int) -> Program:
    macros = {
        "CHUNKS": chunks,
        "PLANE_PAIRS": plane_pairs,
        "PASSES": PLANE_PASSES,
        "RESIDENT_BLOCKS": 10 if plane_pairs <= 6 and chunks <= 8 else 8 if plane_pairs <= 8 else 4,
    }
    return Program("bit_planes", tuple(macros.items()), threads=64)


def filter_query_tiles(chunks: int, queries: int) -> int:
    """How many sets of 16 queries a warp of `bit_filter` holds."""
    return 1 if queries <= 16 else min(4, 16 // -(-chunks // 4))


def bit_filter(chunks: int, query_tiles: int) -> Program:
    steps = -(-chunks // 4)
    depth = 4 if steps <= 2 else 2 if steps <= 4 else 1
    registers = 8 * steps * query_tiles + 4 * steps * depth + 8 * query_tiles + 32
    macros = {
        "STEPS": steps,
        "QUERY_TILES": query_tiles,
        "DEPTH": depth,
        "RESIDENT_BLOCKS": min(4, 512 // registers),
    }
    return Program("bit_filter", tuple(macros.items()), threads=128)


def _with_includes(name: str, seen: set[str]) -> str:
    # Inlined, because CuPy's disk cache would not notice a changed header.
    if name in seen:
        return ""
    seen.add(name)
    text = files(__package__).joinpath(name).read_text()
    return re.sub(r'(?m)^#include "(.+)"$', lambda match: _with_includes(match[1], seen), text)
