"""The kernels' source text and compile-time settings. Needs neither CuPy nor a GPU."""

import re
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from sigsim_kernels.estimates import LAG_TIE
from sigsim_kernels.hits import LAG_BIAS, TAG_BITS
from sigsim_kernels.levels import GOLDEN_RATIO, SECOND_MIXER
from sigsim_kernels.metrics import Scoring
from sigsim_kernels.postings import GROUP_QUERIES
from sigsim_kernels.queries import SMALLEST_EXPONENT

COMPILER_OPTIONS = ("--std=c++17", "--fmad=false", "--device-as-default-execution-space")
HOPPER_ONLY = "-arch=sm_90a"
TILE_ROWS = 1024
PLANE_PASSES = 8  # so that a thread block's planes stay in the L1 cache
TILE_DEPTH = 16  # the cells of each row that `dense_tiles` stages at once
SPARSE_PART_ROWS = 16
STAGED_BYTES = 1 << 17  # of rows, in `hopper_filter`
MOST_STAGED_CHUNKS = 32  # beyond this, 64 queries no longer fit a warpgroup's registers
WIDEST_IN_TEAMS = 8192  # a row, with its coefficients and sums, then fills 256 threads' registers
WIDEST_IN_SHARED_MEMORY = 4096

_SHARED = {
    "TILE_ROWS": TILE_ROWS,
    "NEVER": 2**15 - 1,
    "SMALLEST_EXPONENT": SMALLEST_EXPONENT,
    "GOLDEN_RATIO": f"{GOLDEN_RATIO}ull",
    "SECOND_MIXER": f"{SECOND_MIXER}ull",
    "TAG_BITS": TAG_BITS,
    "LAG_BIAS": LAG_BIAS,
    "TAGGED": 0,
    "ABSOLUTE": 0,
}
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
    shared_bytes: int = 0  # besides those that it declares
    options: tuple[str, ...] = ()

    def source(self) -> str:
        macros = {**_SHARED, "THREADS": self.threads, **dict(self.macros)}
        lines = [
            f"typedef {_C_TYPES[value.name]} {name};"
            if isinstance(value, np.dtype)
            else f"#define {name} ({value})"
            for name, value in macros.items()
        ]
        return "\n".join([*lines, _with_includes(f"{self.name}.cu", set())])

    def for_scoring(self, scoring: Scoring) -> "Program":
        """With what sink.cuh and formula.cuh need to know of it."""
        macros = self.macros
        if scoring.tagged:
            macros += ("TAGGED", 1), ("ABSOLUTE", int(scoring.absolute))
        if expression := scoring.metric.expression:
            macros += (("OWN_SCORE", expression.in_cuda()),)
        return self._replace(macros=macros)


class Stored(NamedTuple):
    """The macros of stored_row.cuh."""

    layout: str
    value: np.dtype
    column: np.dtype = np.dtype(np.uint16)

    def program(self, name: str, threads: int = 256, **macros: object) -> Program:
        own = {"LAYOUT": self.layout, "Value": self.value, "Column": self.column}
        return Program(name, tuple((own | macros).items()), threads)


BIT_POPCOUNT = Program("bit_popcount")
KEEP_BEST = Program("keep_best")
LEAST_SHARED = Program("least_shared")
SUMS_IN_ORDER = Program("sums_in_order")


class TileShape(NamedTuple):
    """How a thread block of `dense_tiles` divides its pairs among its 256 threads."""

    rows_each: int
    queries_each: int
    query_threads: int

    @property
    def rows(self) -> int:
        return 256 // self.query_threads * self.rows_each

    @property
    def queries(self) -> int:
        return self.query_threads * self.queries_each


def tile_shape(queries: int) -> TileShape:
    if queries <= 8:
        return TileShape(1, 4, 1)
    return TileShape(4, 8, 4) if queries <= 96 else TileShape(8, 8, 16)


def dense_tiles(
    shape: TileShape, value: np.dtype, values_a_cell: int, *, weighted: bool
) -> Program:
    macros = {
        **{name.upper(): size for name, size in shape._asdict().items()},
        "Value": value,
        "Sum": np.dtype(np.float64),
        "VALUES_A_CELL": values_a_cell,
        "WEIGHTED": int(weighted),
        "DEPTH": TILE_DEPTH,
        "RESIDENT_BLOCKS": 2 if shape.queries_each > 4 else 4,
    }
    return Program("dense_tiles", tuple(macros.items()))


def sparse_rows(value: np.dtype, column: np.dtype, total: np.dtype) -> Program:
    macros = {
        "Value": value,
        "Column": column,
        "Sum": total,
        "GROUP_QUERIES": GROUP_QUERIES,
        "PART_ROWS": SPARSE_PART_ROWS,
    }
    return Program("sparse_rows", tuple(macros.items()))


def survey(value: np.dtype) -> Program:
    return Program("survey", (("Value", value),))


def level_bits(value: np.dtype, column: np.dtype) -> Program:
    return Program("level_bits", (("Value", value), ("Column", column)))


def general(stored: Stored, total: np.dtype) -> Program:
    return stored.program("general", Sum=total)


def _on_signals(name: str, stored: Stored, centred: bool, weighted: bool, **more: Any) -> Program:
    """See signal.cuh."""
    # The squares of narrower types neither overflow nor vanish in float64.
    scaled = int(weighted or stored.value == np.float64)
    return stored.program(name, CENTRED=int(centred), WEIGHTED=int(weighted), SCALED=scaled, **more)


def centred_rows(value: np.dtype, *, centred: bool, weighted: bool) -> Program:
    return _on_signals("centred_rows", Stored("DENSE", value), centred, weighted)


def unit_rows(stored: Stored, cell: np.dtype, *, centred: bool, weighted: bool) -> Program:
    return _on_signals("unit_rows", stored, centred, weighted, HALVES=int(cell == np.float16))


def correlate(stored: Stored, *, centred: bool, weighted: bool, estimated: bool) -> Program:
    more = {"ESTIMATED": int(estimated), "LAG_TIE": LAG_TIE}
    return _on_signals("correlate", stored, centred, weighted, **more)


SUM_UNITS = Stored("DENSE", np.dtype(np.float64)).program("sum_units", SQUARED=0)


def gradient(stored: Stored, width: int, *, squared: bool) -> Program:
    room = 1 << (width - 1).bit_length()
    if stored.layout == "CSR" or width > WIDEST_IN_TEAMS:
        shared = max(256, room) if width <= WIDEST_IN_SHARED_MEMORY else 0
        return stored.program("gradient_rows", 32, SQUARED=int(squared), SHARED_WIDTH=shared)
    packed = stored.layout == "PACKED"
    own = 32 if packed else max(8, room // 256)
    team = max(1, room // own)
    threads = max(128, team)
    macros = {
        "TEAM": team,
        "OWN": own,
        "AT_ONCE": 8 if packed else 32 // own,
        "SQUARED": int(squared),
        "RESIDENT_BLOCKS": (512 if own == 8 else 256) // threads,
    }
    return stored.program("gradient_teams", threads, **macros)


def with_parameter_probe(code: str, name: str) -> str:
    """A user's source, with a kernel that describes the parameters of theirs."""
    return f"{code}\n#define SIGSIM_KERNEL {name}\n{_with_includes('parameters.cu', set())}"


def bit_planes(chunks: int, plane_pairs: int, *, halved: bool, rounded: bool) -> Program:
    resident = 8 if plane_pairs <= 8 else 4
    if plane_pairs <= 6 and chunks <= 8:
        resident = 14 if halved else 10
    macros = {
        "CHUNKS": chunks,
        "PLANE_PAIRS": plane_pairs,
        "PASSES": PLANE_PASSES,
        "HALVED": int(halved),
        "ROUNDED": int(rounded),
        "RESIDENT_BLOCKS": resident,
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


def staged_rows(chunks: int) -> int:
    """How many rows a thread block of `hopper_filter` holds."""
    return min(TILE_ROWS, STAGED_BYTES // 16 >> (chunks - 1).bit_length())


def hopper_filter(chunks: int) -> Program:
    macros = ("CHUNKS", chunks), ("ROWS", staged_rows(chunks))
    threads = 512 if chunks <= 16 else 384
    return Program("hopper_filter", macros, threads, STAGED_BYTES, (HOPPER_ONLY,))


def score_survivors(counts: tuple[np.dtype, np.dtype] | None) -> Program:
    """`counts`: the types of the values and columns behind the bits, if there are any."""
    value, column = counts or (np.dtype(np.uint8), np.dtype(np.uint16))
    macros = ("COUNTS", int(counts is not None)), ("Value", value), ("Column", column)
    return Program("score_survivors", macros)


def _with_includes(name: str, seen: set[str]) -> str:
    # Inlined, because CuPy's disk cache would not notice a changed header.
    if name in seen:
        return ""
    seen.add(name)
    text = files(__package__).joinpath(name).read_text()
    return re.sub(r'(?m)^#include "(.+)"$', lambda match: _with_includes(match[1], seen), text)
