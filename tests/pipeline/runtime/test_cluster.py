"""Real worker processes."""

import gc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split, natural_sort_key
from distributed import get_task_stream, wait

import reference
import sigsim
from reference import assert_same, on_host

RNG = np.random.default_rng(0)
ROWS = reference.families_of_bits(RNG, 4000, 200) * np.uint8(1)
ROWS[3000:] *= RNG.integers(1, 4, (1000, 200), np.uint8)
ANY_PORT = {"dashboard_address": "127.0.0.1:0"}


def test_two_workers_give_the_answers_of_one_process(device, tmp_path):
    pd.DataFrame({"fp": list(ROWS), "n": range(4000)}).to_parquet(tmp_path / "a.parquet")
    weights, queries = np.arange(200, 0, -1), ROWS[::400]
    scores = reference.scores(ROWS, queries, weights=weights)
    expected = reference.hits(scores, k=25)
    with sigsim.connect(workers=2, device=device, **ANY_PORT) as client:
        cluster = client.cluster
        library = sigsim.read(tmp_path / "a.parquet", partition_rows=500)
        assert library.device == device
        assert_same(library.search(queries, k=25, weights=weights), expected)

        # Blocks on workers A, B, A, B, ...
        workers = sorted(client.nthreads())
        blocks = [
            client.persist(da.from_array(block), workers=workers[number % 2])
            for number, block in enumerate(np.split(ROWS, 8))
        ]
        resident = sigsim.from_array(da.concatenate(blocks), metadata={"n": range(4000)}).persist()
        assert len(resident._table.source._groups) == 2
        assert_same(resident.search(queries, k=25, weights=weights), expected)
        joined = on_host(resident.join(resident.score(queries, weights=weights)))
        assert joined["n"].tolist() == list(range(4000))
        np.testing.assert_array_equal(joined.iloc[:, 2:], scores)
        itself = resident.where("n < 5").search(resident, k=1)
        assert itself["query_id"].tolist() == list(range(4000))

        with pytest.raises(sigsim.InputError, match="row 1, column 0: the value nan"):
            sigsim.from_array([[1], [np.nan]]).persist()
        with sigsim.connect(cluster.scheduler_address) as second:
            assert len(second.nthreads()) == 2
        if device == "cpu":
            with pytest.raises(sigsim.DeviceError, match="cannot be used on tcp://"):
                sigsim.connect(cluster.scheduler_address, device="gpu")

        # A lost worker's blocks are rebuilt.
        resident = library.persist()
        client.restart_workers(workers[:1])
        assert_same(resident.search(queries, k=25, weights=weights), expected)
    assert cluster.status.name == "closed"
    with pytest.raises(sigsim.SigsimError, match="now closed"):
        resident.search(queries)


def test_neighbors_are_tiled_over_the_workers(device, monkeypatch, tmp_path):
    monkeypatch.setattr("sigsim.search.queries.BATCH_ROWS", 300)
    expected = sigsim.from_array(ROWS, device="cpu").search(ROWS, k=6)
    expected = expected[expected["query_id"] != expected["target_id"]].groupby("query_id").head(5)
    expected = expected.assign(rank=np.tile(np.arange(1, 6), 4000)).reset_index(drop=True)
    with sigsim.connect(workers=2, device=device, **ANY_PORT) as client:
        library = sigsim.from_array(ROWS, partition_rows=450)
        with get_task_stream(client) as stream:
            assert_same(library.neighbors(k=5), expected)
        searches = [task for task in stream.data if key_split(task["key"]) == "score"]
        assert len({task["worker"] for task in searches}) == 2
        for table in (library, library.persist()):
            table.neighbors(k=5, compute=False).to_parquet(tmp_path, write_index=False)
            assert_same(read_parts(tmp_path), expected)
        others = sigsim.from_array(ROWS[:1000], partition_rows=700)
        assert_same(library.search(others, k=1), library.search(ROWS[:1000], k=1))
        with dask.config.set({"sigsim.max-hits": 10_000}):
            with pytest.raises(sigsim.ResultTooLargeError):
                library.neighbors(threshold=0.9)
            lazy = library.where("id < 600").neighbors(threshold=0, compute=False)
        assert len(lazy) == 600 * 599


def test_an_error_keeps_its_class_on_the_way_from_a_worker():
    def fail(kind):
        raise kind("the cause")

    kinds = [kind for kind in vars(sigsim.errors).values() if isinstance(kind, type)]
    with sigsim.connect(workers=1, device="cpu", **ANY_PORT) as client:
        for kind in (kind for kind in kinds if issubclass(kind, sigsim.SigsimError)):
            error = client.submit(fail, kind).exception()
            assert (type(error), str(error)) == (kind, "the cause")


def read_parts(folder):
    files = sorted(map(str, folder.glob("*.parquet")), key=natural_sort_key)
    return pd.concat(map(pd.read_parquet, files), ignore_index=True)


@pytest.mark.gpu
def test_sparse_blocks_spill_from_the_gpu():
    pytest.importorskip("dask_cuda", reason="needs dask-cuda")
    with sigsim.connect(workers=1, device_memory_limit=300_000, **ANY_PORT) as client:
        array = sigsim.to_sparse_dask_array(ROWS, partition_rows=500).persist()
        wait(array)
        assert sum(client.nbytes().values()) >= 8 * np.count_nonzero(ROWS)
        spilled = client.run(lambda dask_worker: len(dask_worker.data.host))
        assert sum(spilled.values()) >= 4
        np.testing.assert_array_equal(on_host(array).toarray(), ROWS)


def test_an_address_excludes_a_number_of_workers():
    with pytest.raises(sigsim.InputError, match="not both"):
        sigsim.connect("tcp://127.0.0.1:1", workers=2)


@pytest.mark.gpu
def test_from_dask_cudf_to_joined_scores_on_a_cuda_cluster_that_spills(tmp_path, cudf):
    dask_cuda = pytest.importorskip("dask_cuda", reason="needs dask-cuda")
    import dask_cudf

    frame = pd.DataFrame({"id": range(4000), "fp": list(ROWS.astype(np.int16)), "tag": "x"})
    for number in range(4):
        frame[1000 * number :][:1000].to_parquet(tmp_path / f"{number}.parquet", index=False)
    scores = reference.scores(ROWS, ROWS[:3])
    with sigsim.connect(workers=1, device_memory_limit=100_000, **ANY_PORT) as client:
        assert isinstance(client.cluster, dask_cuda.LocalCUDACluster)
        library = sigsim.from_frame(dask_cudf.read_parquet(tmp_path, blocksize=None)).persist()
        spilled = client.run(lambda dask_worker: len(dask_worker.data.host))
        assert sum(spilled.values()) > 0
        assert_same(library.search(ROWS[:3]), reference.hits(scores))
        joined = library.join(library.score(ROWS[:3])).compute()
        assert isinstance(joined, cudf.DataFrame)
        np.testing.assert_array_equal(on_host(joined).iloc[:, 2:], scores)


def test_signals_own_metrics_and_models_on_two_workers(device, monkeypatch):
    monkeypatch.setattr("sigsim.search.metrics._registered", {})
    sigsim.register_metric("overlap", "I / min(Q, T)")  # in this process alone
    rng = np.random.default_rng(1)
    record, target = rng.normal(size=5000), ROWS @ rng.normal(size=200)
    options = {"metric": "xcorr", "max_lag": 5, "absolute": True, "min_separation": 50}

    def answers():
        windows = sigsim.from_signal(record, width=64, device=device, partition_rows=700)
        library = sigsim.from_array(ROWS, device=device, partition_rows=500).persist()
        model = sigsim.ml.Ridge(1000, tol=1e-3).fit(library, target)
        return (
            windows.persist().search(record[:128].reshape(2, 64), **options),
            library.search(ROWS[:3], metric="overlap"),
            pd.DataFrame([sigsim.ml.gradient(library, np.ones(200), target), model.coef_]),
            on_host(library.join(model.predict(library))),
        )

    alone = answers()
    with sigsim.connect(workers=2, device=device, **ANY_PORT):
        for found, expected in zip(answers(), alone, strict=True):
            assert_same(found, expected)


def test_a_persisted_collection_lives_as_long_as_what_is_made_of_it():
    rows = ROWS[:50, :20] + np.arange(20)
    with sigsim.connect(workers=1, device="cpu", **ANY_PORT) as client:
        frame = dd.from_pandas(pd.DataFrame(rows).add_prefix("f"), 3)
        lazy = [
            sigsim.from_array(da.from_array(rows, (20, 7)).persist()).to_dask_array(),
            sigsim.from_signal(
                da.from_array(rows.ravel(), 300).persist(), width=20, step=20
            ).to_dask_array(),
            sigsim.from_frame(frame.persist(), signature=list(frame.columns)).to_dask_array(),
            sigsim.from_array(rows).join(da.from_array(rows, 11).persist()).drop(columns="id"),
        ]
        gc.collect()
        client.submit(int).result()  # by now, the scheduler has heard of every release
        for each in lazy:
            np.testing.assert_array_equal(each.compute(), rows)
