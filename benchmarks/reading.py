"""Readers: time and memory at one size and at ten times that, and refusals at the limits.

Each run is a new process that opens a file and finds the best hit of a known row.
"""

import gzip
import json
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

import sigsim
from harness import (
    begin,
    in_folder,
    memory_peaks,
    report,
)

RNG = np.random.default_rng(0)
DISTINCT_ROWS = 500
MOST_GROWTH = 15  # for ten times the size, with room for caches and noise

Lines = Iterator[str]


def counts(rows: int, width: int) -> np.ndarray:
    return RNG.integers(1, 100, (min(rows, DISTINCT_ROWS), width))


def table(rows: int, width: int = 200, id: str = "row{}") -> tuple[Lines, Any]:
    values = counts(rows, width)

    def lines() -> Lines:
        yield ",".join(["id", *(f"f{column}" for column in range(width))])
        texts = [",".join(map(str, row)) for row in values.tolist()]
        yield from (f"{id.format(n)},{text}" for n, text in enumerate(islice(cycle(texts), rows)))

    return lines(), values[0]


def transposed(features: int) -> tuple[Lines, Any]:
    lines = list(table(features, 40)[0])
    return iter(lines), np.array([int(line.split(",")[1]) for line in lines[1:]])


def fps(rows: int) -> tuple[Lines, Any]:
    bits = RNG.random((DISTINCT_ROWS, 1024)) < 0.05
    texts = [row.tobytes().hex() for row in np.packbits(bits, axis=1, bitorder="little")]
    return (f"{text}\trow{n}" for n, text in enumerate(islice(cycle(texts), rows))), bits[0]


def fpc(rows: int) -> tuple[Lines, Any]:
    ids = np.sort(RNG.integers(0, 2**32, (DISTINCT_ROWS, 50))).tolist()
    texts = [",".join(f"{id}:2" for id in row) for row in ids]
    lines = (f"{text}\trow{n}" for n, text in enumerate(islice(cycle(texts), rows)))
    return lines, dict.fromkeys(ids[0], 2)


def smiles(rows: int) -> tuple[Lines, Any]:
    texts = [f"{'C' * a}c1ccc(cc1)C(=O)N{'C' * b}O" for a in range(1, 9) for b in range(1, 9)]
    return (f"{text} row{n}" for n, text in enumerate(islice(cycle(texts), rows))), texts[0]


def sketch(hashes: int) -> tuple[Lines, Any]:
    mins = np.unique(RNG.integers(0, 2**64 // 1000, hashes, np.uint64)).tolist()
    fields = {"num": 0, "ksize": 31, "seed": 42, "max_hash": 2**64 // 1000, "molecule": "DNA"}
    fields |= {"mins": mins, "abundances": [2] * len(mins), "md5sum": "row0"}
    whole = {"class": "sourmash_signature", "hash_function": "0.murmur64", "version": 0.4}
    return iter([json.dumps([whole | {"signatures": [fields]}])]), None


# The name, what makes the text, the smaller size, and the options.
FILES: dict[str, tuple[str, Callable[[int], tuple[Lines, Any]], int, dict[str, Any]]] = {
    "CSV, rows": ("a.csv", table, 100_000, {}),
    "gzip CSV, rows": ("a.csv.gz", table, 100_000, {}),
    "CSV with quoted newlines, rows": ("a.csv", lambda n: table(n, id='"row{}\n"'), 20_000, {}),
    "CSV, columns": ("a.csv", lambda width: table(20, width), 100_000, {}),
    "transposed CSV, features": ("a.csv", transposed, 100_000, {"transpose": True}),
    "FPS, rows": ("a.fps", fps, 1_000_000, {}),
    "FPC, rows": ("a.fpc", fpc, 200_000, {}),
    "SMILES, rows": ("a.smi", smiles, 20_000, {}),
    "gzip sketch, hashes": ("a.sig.gz", sketch, 1_000_000, {}),
}
# The name, the start, and 1 MiB of what follows, so many times.
REFUSALS = {
    "a line of 4 GiB": ("a.csv.gz", b"id,a\nx,", b"1", 4096),
    "a quoted cell of 4 GiB": ("a.csv.gz", b'id,a\nx,1\n"', b"x" * 1023 + b"\n", 4096),
    "a row of 100 million cells": ("a.csv.gz", b"id,a\nx", b",1", 191),
    "a sketch of 16 GiB": ("a.sig.gz", b"[", b" ", 16384),
}


def search(path: Path, query: Any, options: dict[str, Any]) -> None:
    library = sigsim.read(path, device="cpu", **options)
    best = library.search(library if query is None else query, k=1).iloc[0]
    assert (best["score"], best["target_id"].strip()) in ((1, "row0"), (1, "f0"))


def refuse(path: Path) -> None:
    try:
        sigsim.read(path, device="cpu")
    except sigsim.InputError as error:
        message = str(error)
    assert "the limit" in message


def measure(warm_up: Callable[[], Any], work: Callable[[], None]) -> tuple[float, float]:
    """The seconds, and the gigabytes by which memory rose."""
    warnings.simplefilter("error", UserWarning)
    warm_up()
    with memory_peaks() as rises:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start, rises[0]


def in_new_process(*arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def saved(path: Path, lines: Lines) -> Path:
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    return path


def growth(title: str, folder: Path, size: int) -> None:
    name, make, _, options = FILES[title]
    begin(f"{title}: {size:,} and {10 * size:,}")
    lines, query = make(size // 100)
    warm_up, found = partial(search, saved(folder / f"small-{name}", lines), query, options), []
    for count in (size, 10 * size):
        lines, query = make(count)
        path = saved(folder / name, lines)
        found.append(in_new_process(warm_up, partial(search, path, query, options)))
    for what, unit, small, large in zip(("Time", "Added memory"), ("s", "GB"), *found, strict=True):
        report(what, small, unit)
        report(
            f"{what}: for {path.stat().st_size / 1e6:,.0f} MB",
            large,
            unit,
            at_most=MOST_GROWTH * small,
        )


def refusal(title: str, folder: Path, _: int) -> None:
    name, start, unit, mebibytes = REFUSALS[title]
    block = gzip.compress(unit * (2**20 // len(unit)))
    (folder / name).write_bytes(gzip.compress(start) + block * mebibytes)
    seconds, gigabytes = in_new_process(
        partial(import_module, "sigsim.constructors"), partial(refuse, folder / name)
    )
    begin(f"Refusing {title}")
    report("Cost", seconds, "s", at_most=15)
    report("Cost", gigabytes, "GB", at_most=2)


CASES = {
    **{title: (in_folder(partial(growth, title)), file[2]) for title, file in FILES.items()},
    **{title: (in_folder(partial(refusal, title)), 0) for title in REFUSALS},
}
