"""A library on S3: a moto server in a process of its own, through s3fs."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

import reference
import sigsim
from processes import wait_until
from reference import assert_same, columns, matrix
from sigsim.library import parts
from sigsim.library.bucket import BucketWriting

s3fs = pytest.importorskip("s3fs", reason="needs s3fs")
pytest.importorskip("moto.server", reason="needs moto")

ROWS = reference.families_of_counts(np.random.default_rng(0), 300, 64, entries=10)
OLD, NEW = [[1, 2], [3, 4]], [[5, 6]]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def options_for(port):
    login = {
        "key": "hush-key-id",
        "secret": "hush-secret",
        "client_kwargs": {"region_name": "us-east-1"},
    }
    retries = {"config_kwargs": {"retries": {"max_attempts": 0}}}
    return {"endpoint_url": f"http://127.0.0.1:{port}", **login, **retries}


@pytest.fixture(scope="module")
def storage():
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    line = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port := free_port())]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        wait_until(answers)
        yield options_for(port)
        server.kill()


@pytest.fixture
def bucket(storage):
    class Bucket:
        system, url = s3fs.S3FileSystem(**storage), f"s3://b{uuid4().hex}"
        library = f"{url}/a.sigs"

        def write(self, rows, **how):
            sigsim.from_array(rows, device="cpu").write(
                self.library, storage_options=storage, **how
            )

        def read(self):
            return sigsim.read(self.library, storage_options=storage, device="cpu")

        def names(self):
            self.system.invalidate_cache()
            return [path.partition("a.sigs/")[2] for path in self.system.find(self.library)]

        def assert_tidy(self):
            listed = json.loads(self.system.cat_file(f"{self.library}/_manifest.json"))["parts"]
            names = [name for name in self.names() if not name.startswith("_retired/")]
            assert sorted(names) == sorted(["_manifest.json", *(part["file"] for part in listed)])

    Bucket.system.call_s3("create_bucket", Bucket=Bucket.url.removeprefix("s3://"))
    return Bucket()


def test_a_job_builds_appends_searches_and_writes_its_hits(
    command, bucket, storage, tmp_path, device
):
    (tmp_path / "job.toml").write_text(f"""
        report = "${{bucket}}/report.json"
        [storage-options]
        endpoint_url = "{storage["endpoint_url"]}"
        key = "${{key}}"
        secret = "hush-secret"
        [steps.append]
        command = "build"
        inputs = "${{bucket}}/incoming/${{date}}"
        output = "${{bucket}}/a.sigs"
        append = true
        partition-rows = 40
        [steps.search]
        library = "${{append.output}}"
        batches = "${{append.batches}}"
        output = "${{bucket}}/hits/${{date}}.parquet"
    """)
    logs = []

    def run(date, workers):
        options = f"--set bucket={bucket.url} --set key=hush-key-id --device {device}"
        cluster = f"--workers {workers}" + " --dashboard-address 0" * bool(workers)
        status, _, log = command(f"run job.toml --set date={date} {cluster} {options}")
        assert status == 0, log
        logs.extend([log, report := bucket.system.cat_file(f"{bucket.url}/report.json").decode()])
        return [step["status"] for step in json.loads(report)["steps"]]

    for date, ids in ((1, range(200)), (2, range(200, 300))):
        frame = pd.DataFrame({"id": ids, "fp": list(ROWS[ids])})
        frame.to_parquet(f"{bucket.url}/incoming/{date}/a.parquet", storage_options=storage)
    assert run(1, 0) == run(2, 2) == ["done", "done"]
    assert run(2, 0) == ["unchanged", "unchanged"]
    expected = reference.hits(reference.scores(ROWS[:200], ROWS[200:]))
    found = pd.read_parquet(f"{bucket.url}/hits/2.parquet", storage_options=storage)
    assert_same(found, expected.assign(query_id=expected["query_id"] + 200))
    bucket.assert_tidy()
    assert list(pd.read_parquet(bucket.library, storage_options=storage)["id"]) == list(range(300))
    assert "hush" not in str([logs, bucket.system.cat_file(f"{bucket.library}/_manifest.json")])


def test_a_reader_keeps_its_version_through_a_rewrite(bucket, monkeypatch):
    bucket.write(OLD)
    with pytest.raises(sigsim.InputError, match="exists; append"):
        bucket.write(NEW)
    opened = bucket.read()
    bucket.write([[0.5, 1]], append=True)  # a wider type
    assert matrix(bucket.read()) == [*OLD, [0.5, 1]]
    bucket.write(NEW, overwrite=True)
    assert (matrix(opened), matrix(bucket.read())) == (OLD, NEW)
    bucket.assert_tidy()
    monkeypatch.setattr("sigsim.library.bucket.RETIRED_SECONDS", -5)
    bucket.write(OLD, append=True)
    assert not any(name.startswith("_retired") for name in bucket.names())


@pytest.mark.parametrize("use", [matrix, lambda table: len(table.where("id >= 0"))])
def test_a_part_may_be_retired_between_its_opening_and_its_reading(use, bucket, monkeypatch):
    bucket.write(OLD)
    opened, open_part = bucket.read(), parts.open_part
    expected = use(opened)

    def overtaken(folder, part):
        monkeypatch.undo()
        stream = open_part(folder, part)
        bucket.write(NEW, overwrite=True)
        return stream

    monkeypatch.setattr(parts, "open_part", overtaken)
    assert use(opened) == expected


def test_a_copy_that_lands_after_its_writer_gave_up_blocks_no_one(bucket, monkeypatch):
    call, late = s3fs.S3FileSystem._call_s3, []

    async def failing(self, method, *given, **named):
        if method == "copy_object":
            late.append(f"{named['Bucket']}/{named['Key']}")
            raise ConnectionError
        return await call(self, method, *given, **named)

    with monkeypatch.context() as patch:
        patch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
        with pytest.raises(ConnectionError):
            bucket.write(OLD)
    bucket.system.pipe_file(late[0], b"a part")
    bucket.write(NEW)
    assert matrix(bucket.read()) == NEW
    bucket.assert_tidy()


@pytest.mark.filterwarnings("ignore:the rows of the array are in the library")
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("theirs", [[[7, 8]], NEW])
def test_a_writer_that_is_overtaken_starts_again(first, theirs, bucket, monkeypatch):
    old, commit = [] if first else OLD, BucketWriting.commit
    if old:
        bucket.write(old)

    def overtaken(self, manifest):
        monkeypatch.setattr(BucketWriting, "commit", commit)
        monkeypatch.setattr(BucketWriting, "_tidy", lambda *given: None)  # so our drafts survive
        bucket.write(theirs, append=True)
        commit(self, manifest)

    monkeypatch.setattr(BucketWriting, "commit", overtaken)
    bucket.write(NEW, append=True)
    assert matrix(bucket.read()) == old + theirs + NEW * (theirs != NEW)
    bucket.assert_tidy()


def test_writers_at_the_same_time_lose_nothing(bucket):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: bucket.write([[n, 1]] * 2, append=True), range(4)))
    assert sorted(row[0] for row in matrix(bucket.read())) == sorted([*range(4)] * 2)
    assert columns(bucket.read())["id"] == list(range(8))
    bucket.assert_tidy()


@pytest.mark.filterwarnings("ignore:the rows of the array are in the library")
@pytest.mark.parametrize("old", [[], OLD])
def test_a_writer_cut_off_at_any_request_leaves_one_whole_version(old, bucket, monkeypatch):
    call, versions = s3fs.S3FileSystem._call_s3, []
    for last in range(100):
        bucket.library, left = f"{bucket.url}/{last}/a.sigs", iter(range(last))
        if old:
            bucket.write(old)
        cut = []

        async def failing(self, method, *given, left=left, cut=cut, **named):
            if cut:
                raise ConnectionError("cut off")
            result = await call(self, method, *given, **named)
            if method.startswith(("put", "copy", "delete")) and next(left, None) is None:
                cut.append(method)  # it arrived, but nothing is heard of it
                raise ConnectionError("cut off")
            return result

        with monkeypatch.context() as patch:
            patch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
            try:
                bucket.write(NEW, append=True)
            except OSError:
                assert cut
        versions.append(matrix(bucket.read()) if "_manifest.json" in bucket.names() else [])
        bucket.write(NEW, append=True), bucket.write([[9, 9]], append=True)
        assert matrix(bucket.read()) == [*old, *NEW, [9, 9]]
        bucket.assert_tidy()
        if not cut:
            break
    assert (versions[0], versions[-1]) == (old, old + NEW)
    assert all(each in (old, old + NEW) for each in versions)


def test_what_cannot_be_written_safely_is_refused(bucket, storage, monkeypatch):
    table = sigsim.from_array(OLD, device="cpu")
    with pytest.raises(sigsim.InputError, match="the bucket does not exist"):
        table.write("s3://gone/a.sigs", storage_options=storage)
    bucket.system.pipe_file(f"{bucket.url}/b.sigs/notes.txt", b"mine")
    with pytest.raises(sigsim.InputError, match="so it is left alone"):
        table.write(f"{bucket.url}/b.sigs", storage_options=storage)
    call = s3fs.S3FileSystem._call_s3

    def heedless(self, *given, **named):
        return call(self, *given, **{k: v for k, v in named.items() if k != "IfMatch"})

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", heedless)
    with pytest.raises(sigsim.InputError, match="ignores the conditions"):
        bucket.write(OLD)
    assert not bucket.names()


def test_a_store_that_is_down_is_worth_a_retry(command, monkeypatch):
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    options = json.dumps(options_for(free_port()))
    np.save("a.npy", OLD)
    for line in (
        "neighbors s3://b/a.sigs",
        "build a.npy -o s3://b/a.sigs",
        "neighbors a.npy -o s3://b/a.csv",
    ):
        status, _, log = command(f"{line} --storage-options", options)
        assert (status, log.count("\n")) == (1, 1), log
