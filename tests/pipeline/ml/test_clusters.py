import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import reference
import sigsim
from reference import on_host
from sigsim import ml

RNG = np.random.default_rng(0)
FAMILY = RNG.integers(4, size=600)
FAMILIES = (RNG.random((4, 300)) < 0.2)[FAMILY] ^ (RNG.random((600, 300)) < 0.02)
IN_ORDER = np.argsort(np.argsort(np.unique(FAMILY, return_index=True)[1]))[FAMILY]


@pytest.fixture
def lipophilicity(molecules, device):
    library = sigsim.read(molecules / "lipo_morgan2_1024.fps", device=device, partition_rows=1500)
    bits = on_host(library.to_dask_array())
    return library, 1 - reference.bit_scores(bits, bits)


def test_butina_equals_rdkits(lipophilicity, rdkit):
    from rdkit.ML.Cluster.Butina import ClusterData

    library, distances = lipophilicity
    expected = ClusterData(distances[np.tril_indices(4200, -1)], 4200, 0.4001, isDistData=True)
    labels, centres = map(on_host, ml.cluster(library, threshold=0.5999, return_centers=True))
    assert centres.tolist() == [members[0] for members in expected]
    for number, members in enumerate(expected):
        assert (labels[list(members)] == number).all()


@pytest.mark.parametrize(("threshold", "min_samples"), [(0.5999, 5), (0.3999, 12), (0.7999, 1)])
def test_dbscan_equals_scikit_learns_on_all_distances(threshold, min_samples, lipophilicity):
    library, distances = lipophilicity
    expected = DBSCAN(1 - threshold, min_samples=min_samples, metric="precomputed").fit(distances)
    found = ml.cluster(library, "dbscan", threshold=threshold, min_samples=min_samples)
    assert on_host(found).tolist() == expected.labels_.tolist()


def test_components_find_duplicates_and_chains(device):
    rows = [[0, 0, 0, 9], [4, 0, 0, 0], [0, 0, 0, 9], [0, 0, 0, 0], [4, 4, 0, 0], [4, 4, 4, 4]]
    library = sigsim.from_array(rows, device=device, partition_rows=2)
    for threshold, expected in ((1, [0, 1, 0, 2, 3, 4]), (0.5, [0, 1, 0, 2, 1, 1])):
        labels, firsts = ml.cluster(library, "components", threshold=threshold, return_centers=True)
        assert on_host(library.join(labels, names="group"))["group"].tolist() == expected
        assert firsts.tolist() == [expected.index(n) for n in range(max(expected) + 1)]


@pytest.mark.parametrize(("copies", "threshold"), [(10_000, 1), (150, 0.99)])
def test_components_of_many_copies_hold_no_graph(copies, threshold, device):
    library = sigsim.from_array(np.tile(FAMILIES[:3], (copies, 1)), device=device)
    with dask.config.set({"sigsim.max-hits": 5000}):
        assert ml.cluster(library, "components", threshold=threshold).tolist() == [0, 1, 2] * copies


@pytest.mark.parametrize("method", ["butina", "components", "dbscan"])
def test_an_empty_table_has_no_clusters(method, device):
    library = sigsim.from_array(FAMILIES, device=device).where("id < 0")
    assert ml.cluster(library, method, threshold=0.5).shape == (0,)


@pytest.mark.parametrize(
    "on",
    [
        lambda library: {},
        lambda library: {"landmarks": FAMILIES[:30]},
        lambda library: {"on": "pcoa"},
        lambda library: {"on": library.score(FAMILIES[:30])},
        lambda library: {"on": da.from_array(FAMILIES * 1, (77, 100))},
    ],
)
@pytest.mark.parametrize(
    "options",
    [{"method": "kmeans", "n_clusters": 4}, {"method": "hdbscan", "min_cluster_size": 50}],
)
def test_families_are_found_from_coordinates(on, options, ml_device):
    library = sigsim.from_array(FAMILIES, device=ml_device, partition_rows=100)
    library = library.where("id < 200 or id >= 300" if not on(library) else "id >= 0")
    labels = ml.cluster(library, **options, **on(library))
    assert type(labels).__module__ == ("cupy" if ml_device == "gpu" else "numpy")
    assert labels.tolist() == IN_ORDER[on_host(library.column("id"))].tolist()


def test_kmeans_follows_its_seed_and_not_the_partitions(digits, ml_device):
    def labels(partition_rows, seed):
        library = sigsim.from_array(digits[0], device=ml_device, partition_rows=partition_rows)
        return on_host(ml.cluster(library, "kmeans", n_clusters=10, seed=seed))

    assert adjusted_rand_score(labels(None, 1), labels(300, 1)) > 0.99
    assert adjusted_rand_score(labels(None, 1), digits[1]) > 0.45
    assert (labels(None, 1) != labels(None, 2)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a threshold"),
        ({"method": "butna"}, "did you mean 'butina'"),
        ({"threshold": 0.5, "n_clusters": 3}, "the method butina takes no n_clusters"),
        ({"method": "dbscan", "threshold": 0.5, "min_samples": 0}, "min_samples must be a whole"),
        ({"method": "kmeans"}, "needs n_clusters"),
        ({"method": "kmeans", "n_clusters": 601}, "at least 601 rows, but the array has 600"),
        ({"method": "hdbscan", "on": np.ones((5, 2))}, "numbers for each of the 600 rows"),
        ({"method": "hdbscan", "on": np.full((600, 2), np.nan)}, "finite numbers"),
        ({"method": "hdbscan", "on": "pca"}, "did you mean 'pcoa'"),
        ({"method": "hdbscan", "on": "pcoa", "landmarks": 5}, "not both"),
        ({"method": "hdbscan", "landmarks": 0}, "landmarks must be a whole number"),
        ({"method": "hdbscan", "seed": None}, "seed must be a whole number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sigsim.InputError, match=message):
        ml.cluster(sigsim.from_array(FAMILIES, device="cpu"), **options)


@pytest.mark.gpu
def test_a_gpu_without_cuml_does_not_fall_back(monkeypatch):
    monkeypatch.setattr("sigsim.ml.backends.find_spec", lambda name: None)
    with pytest.raises(sigsim.DeviceError, match="hdbscan on the GPU needs cuML"):
        ml.cluster(sigsim.from_array(FAMILIES, device="gpu"), "hdbscan")
