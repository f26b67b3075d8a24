"""Run the benchmarks, beside the peers, and write their figures as a page with a chart.

The exit status is 1 if an answer is wrong or a target is missed. The targets are for an H100.
"""

import argparse
import json
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import harness
import machine
from molecules import Molecules, read_molecules
from page import write_page


class Suite(NamedTuple):
    """A module whose `CASES` give, by name, a function and its number of rows."""

    title: str
    gpu: bool = True
    cold: bool = False  # it reports first calls, so it starts with no compiled kernels


SUITES = {
    "bits": Suite("Bits", cold=True),
    "counts": Suite("Counts and other values", cold=True),
    "cpu": Suite("On one core", gpu=False, cold=True),
    "cliffs": Suite("Across queries, k, thresholds and widths"),
    "signals": Suite("Signals"),
    "gradient": Suite("Models"),
    "stages": Suite("Maps and clusters"),
    "start": Suite("Starting up", gpu=False),
    "library": Suite("A library on disk"),
    "clusters": Suite("Clusters of CPU workers", gpu=False),
    "reading": Suite("Reading files", gpu=False),
}
BESIDE_THE_OTHERS = "cpu"  # it keeps to one core, and its peers take minutes
LEAST_CORES_TO_SHARE = 8
FEWEST_MOLECULES = 5000


def run_suite(name: str, molecules: Molecules, scale: float, cache: str) -> dict[str, Any]:
    """In a process of its own."""
    suite, failed = SUITES[name], []
    if suite.cold:
        os.environ.update(CUPY_CACHE_DIR=cache, NUMBA_CACHE_DIR=cache)
    for case, (run, rows) in import_module(name).CASES.items():
        try:
            if suite.gpu:
                import_module("card").release()
            run(molecules, int(rows * scale))
        except Exception:  # the other cases are still worth their time
            traceback.print_exc()
            failed.append(f"{name}.{case}")
    described = machine.describe(gpu=suite.gpu or name == "start")
    return {
        "title": suite.title,
        "machine": described,
        "figures": harness.figures,
        "failed": failed,
    }


def run_and_save(name: str, molecules: Molecules, scale: float, folder: Path) -> list[str]:
    """Returns why it could not run, if so."""
    with TemporaryDirectory() as cache, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        try:
            record = fresh.submit(run_suite, name, molecules, scale, cache).result()
        except ImportError as error:
            return [f"{name} could not run: {error}"]
    (folder / f"{name}.json").write_text(json.dumps(record))
    return []


def faults_of(record: dict[str, Any]) -> list[str]:
    figures = (harness.Figure(*fields) for fields in record["figures"])
    missed = [f"missed: {each.work}: {each.what}" for each in figures if each.missed]
    return [f"failed: {case}" for case in record["failed"]] + missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("molecules", help="a Parquet file with a column 'smiles'")
    parser.add_argument(
        "--only", nargs="*", choices=SUITES, help="the page keeps the others' last figures"
    )
    parser.add_argument("--scale", type=float, default=1, help="a factor on the numbers of rows")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="a folder")
    arguments = parser.parse_args()
    folder, scale, faults = arguments.output, arguments.scale, []
    folder.mkdir(parents=True, exist_ok=True)

    if names := [name for name in SUITES if arguments.only is None or name in arguments.only]:
        most = None if scale >= 1 else max(FEWEST_MOLECULES, int(1e6 * scale))
        given = read_molecules(arguments.molecules, most), scale, folder
        roomy = len(os.sched_getaffinity(0)) >= LEAST_CORES_TO_SHARE
        aside = [name for name in names if roomy and name == BESIDE_THE_OTHERS]
        with ThreadPoolExecutor(1) as thread:
            pending = [thread.submit(run_and_save, name, *given) for name in aside]
            for name in names:
                faults += [] if name in aside else run_and_save(name, *given)
            faults += [fault for future in pending for fault in future.result()]

    saved = (folder / f"{name}.json" for name in SUITES)
    records = [json.loads(path.read_text()) for path in saved if path.exists()]
    page = write_page(records, folder)
    faults += [fault for record in records for fault in faults_of(record)]
    print(*faults or ["Every answer is right, and every target is met."], page, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
