"""Kills, full disks, other writers and damage."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pandas as pd
import pytest

import sigsim
from reference import columns, matrix
from sigsim.library import folder
from sigsim.library.target import library_at

OLD, NEW = [[1, 2], [3, 4]], [[5, 6.5]]
KILLED_AT_EACH_STEP = """
import os, shutil, signal, sys
import dask, sigsim, sigsim.library.writer

original, mode = sys.argv[1:]
table = sigsim.from_array([[5, 6.5]], device="cpu")
dask.config.set(scheduler="sync")
for last in range(1000):
    path, steps = f"{original}-{last}.sigs", iter(range(last))
    if os.path.exists(original):
        shutil.copytree(original, path)
    if not os.fork():
        def step(event, arguments):
            if event.startswith(("open", "os.")) and path in str(arguments[0]):
                if next(steps, None) is None:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(step)
        table.write(path, **{mode: True})
        os._exit(0)
    if (status := os.wait()[1]) != signal.SIGKILL:
        sys.exit(status)
"""


@pytest.fixture
def path(tmp_path):
    sigsim.from_array(OLD, device="cpu").write(tmp_path / "a.sigs")
    return tmp_path / "a.sigs"


def rows_of(path):
    return matrix(sigsim.read(path, device="cpu")) if (path / "_manifest.json").exists() else []


def assert_tidy(path):
    assert list(pd.read_parquet(path)["signature"].map(list)) == rows_of(path)
    assert not list(path.glob("_staging*"))


@pytest.mark.filterwarnings("ignore:the rows of the array are in the library")
@pytest.mark.parametrize("mode", ["first", "append", "overwrite"])
def test_a_kill_at_any_step_leaves_one_whole_version(mode, path):
    before, after = [] if mode == "first" else OLD, OLD * (mode == "append") + NEW
    if mode == "first":
        shutil.rmtree(path)
    how = "overwrite" if mode == "overwrite" else "append"
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_STEP, path, how], check=True)
    found = {copy: rows_of(copy) for copy in path.parent.glob("a.sigs-*")}
    assert len(found) > 10
    assert all(rows in (before, after) for rows in found.values())
    assert before in found.values()
    for copy in found:  # the lock is free, and the retry tidies up
        sigsim.from_array(NEW, device="cpu").write(copy, **{how: True})
        assert rows_of(copy) == after
        assert_tidy(copy)


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_full_disk_at_any_step_leaves_one_whole_version(call, path, monkeypatch):
    real = getattr(os, call)
    for last in itertools.count():
        steps = iter(range(last))

        def failing(*arguments, steps=steps):
            if next(steps, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, failing)
            try:
                sigsim.from_array(NEW, device="cpu").write(path, append=True)
                break
            except OSError:
                assert rows_of(path) == OLD
                assert_tidy(path)
    assert (last > 1, rows_of(path)) == (True, OLD + NEW)


def test_a_disk_that_fills_within_a_part_is_worth_a_retry(path, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    np.save(tmp_path / "new.npy", np.random.default_rng(0).integers(0, 2**40, (9000, 2)))
    line = [sys.executable, "-m", "sigsim", "build", tmp_path / "new.npy", "-o", path, "--append"]
    result = subprocess.run([*line, "--device", "cpu"], preexec_fn=small_disk, capture_output=True)
    assert (result.returncode, b"Traceback" in result.stderr) == (1, False)
    assert rows_of(path) == OLD
    assert_tidy(path)


def test_a_first_write_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(sigsim.InputError, match="row 3"):
        sigsim.from_array([[1], [2], [3], [np.nan]], partition_rows=1).write(tmp_path / "a.sigs")
    assert not list(tmp_path.iterdir())


def test_writers_take_turns_while_readers_see_whole_versions(path):
    def append(number):
        sigsim.from_array([[number, 0]] * 3, device="cpu", partition_rows=1).write(
            path, append=True
        )

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(append, number) for number in range(10, 16)]
        while not all(writer.done() for writer in writers):
            assert len(rows_of(path)) % 3 == 2
        for writer in writers:
            writer.result()
    assert sorted(row[0] for row in rows_of(path)[2:]) == sorted([*range(10, 16)] * 3)
    assert columns(sigsim.read(path))["id"] == list(range(20))


def test_a_writer_waits_only_so_long(path):
    with (
        folder.writing_to_folder(library_at(path)),
        dask.config.set({"sigsim.lock-timeout": 0.1}),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(TimeoutError, match="another writer has held"),
    ):
        pool.submit(sigsim.from_array(NEW).write, path, append=True).result()


def test_a_writer_outlasts_a_first_write_that_fails(tmp_path, caplog):
    caplog.set_level("INFO", "sigsim")
    with ThreadPoolExecutor(1) as pool:
        with folder.writing_to_folder(library_at(tmp_path / "a.sigs")):
            waiter = pool.submit(sigsim.from_array(NEW).write, tmp_path / "a.sigs")
            while "waiting" not in caplog.text and not waiter.done():
                time.sleep(0.01)
        waiter.result()
    assert rows_of(tmp_path / "a.sigs") == NEW


def test_a_reader_keeps_its_version_through_an_overwrite(path, device, monkeypatch):
    opened = sigsim.read(path, device=device)
    with pytest.warns(UserWarning, match="source_batch"):
        opened.where("id = 1").write(path, overwrite=True)
    sigsim.from_array(NEW).write(path, overwrite=True)
    assert (matrix(opened), rows_of(path)) == (OLD, NEW)
    assert_tidy(path)
    with pytest.warns(UserWarning, match="source_batch"):
        opened.write(path, append=True)
    assert rows_of(path) == NEW + OLD
    monkeypatch.setattr(folder, "RETIRED_SECONDS", -1)
    sigsim.from_array([[9, 9]]).write(path, append=True)
    with pytest.raises(sigsim.InputError, match=r"is missing; .* open it again"):
        opened.persist()


def test_a_damaged_part_is_named(path, device):
    (part,) = path.glob("*.parquet")
    whole = part.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(0, len(whole), 97)]
    for damaged in (*flipped, whole[:-1], whole + b"\0", b""):
        part.write_bytes(damaged)
        with pytest.raises(sigsim.InputError, match=f"{part.name} is damaged"):
            sigsim.read(path, device=device).search([1, 1])
    part.write_bytes(bytes(len(whole)))
    with pytest.raises(sigsim.InputError, match=f"{part.name} is damaged"):
        len(sigsim.read(path, device=device).where("id > 0"))
    part.unlink()
    with pytest.raises(sigsim.InputError, match=f"{part.name} is missing"):
        sigsim.read(path, device=device).search([1, 1])
    with pytest.raises(sigsim.InputError, match=f"{part.name} is missing"):
        sigsim.from_array(OLD).write(path, append=True)


def test_a_damaged_or_newer_manifest_is_named(path):
    text = (manifest := path / "_manifest.json").read_text()
    for changed, message in (
        (text[:-20], "_manifest.json is damaged"),
        ("[]", "_manifest.json is damaged"),
        (text.replace('"rows": 2', '"rows": 1'), "checksum does not match"),
        (json.dumps(json.loads(text) | {"version": 2}), "version 2 .* upgrade sigsim"),
    ):
        manifest.write_text(changed)
        with pytest.raises(sigsim.InputError, match=message):
            sigsim.read(path)
        with pytest.raises(sigsim.InputError, match=message):
            sigsim.from_array(NEW).write(path, append=True)
    manifest.unlink()
    with pytest.raises(sigsim.InputError, match=r"has no _manifest.json"):
        sigsim.read(path)
    with pytest.raises(sigsim.InputError, match="so it is left alone"):
        sigsim.from_array(NEW).write(path, append=True)


def test_only_the_manifest_says_what_a_library_holds(path):
    (part,) = path.glob("*.parquet")
    shutil.copy(part, path / "stray.parquet")
    assert matrix(sigsim.read(path.parent)) == OLD
    assert matrix(sigsim.read(path.rename(path.with_name("renamed")))) == OLD
