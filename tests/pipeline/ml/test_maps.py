import numpy as np
import pytest
from sklearn.manifold import trustworthiness

import reference
import sigsim
from reference import on_host
from sigsim import ml


@pytest.fixture(params=["umap", "tsne"])
def method(request, ml_device):
    if (request.param, ml_device) == ("umap", "cpu"):
        pytest.importorskip("umap", reason="needs umap-learn")
    return request.param


def test_a_map_keeps_the_ruzicka_neighbours(method, digits, ml_device):
    rows = digits[0][:900]
    library = sigsim.from_array(rows, device=ml_device, partition_rows=400)
    points = ml.embed(library, method)
    assert (points.shape, points.dtype) == ((900, 2), np.float32)
    assert type(points).__module__ == ("cupy" if ml_device == "gpu" else "numpy")
    distances = 1 - reference.scores(rows, rows)
    assert trustworthiness(distances, on_host(points), n_neighbors=10, metric="precomputed") > 0.97
    if (method, ml_device) != ("tsne", "gpu"):
        assert on_host(ml.embed(library, method)).tobytes() == on_host(points).tobytes()


@pytest.mark.parametrize("count", [4, 40])
@pytest.mark.parametrize("make", [np.ones, np.zeros, lambda shape: np.eye(*shape)])
def test_tiny_and_featureless_tables_get_a_place(count, make, method, ml_device):
    points = on_host(ml.embed(sigsim.from_array(make((count, 50)), device=ml_device), method))
    assert points.shape == (count, 2)
    assert np.isfinite(points).all()


@pytest.mark.filterwarnings("ignore:The result contains negative eigenvalues", "ignore:EIGH")
def test_pcoa_equals_scikit_bios(digits, device):
    ordination = pytest.importorskip("skbio.stats.ordination", reason="needs scikit-bio")
    from scipy.spatial.distance import pdist, squareform
    from skbio import DistanceMatrix

    rows = digits[0][:200] * 1.0
    expected = ordination.pcoa(DistanceMatrix(squareform(pdist(rows, "braycurtis")))).samples
    library = sigsim.from_array(rows, device=device, partition_rows=70)
    found = on_host(ml.embed(library, "pcoa", n_components=5, metric="braycurtis"))
    signs = np.sign((found * expected.iloc[:, :5]).sum().to_numpy())
    np.testing.assert_allclose(found * signs, expected.iloc[:, :5], atol=1e-9)


def test_pcoa_restores_distances_that_fit_and_leaves_other_axes_zero(device):
    library = sigsim.from_array([[1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0]], device=device)
    points = on_host(ml.embed(library, "pcoa", n_components=3))
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    np.testing.assert_allclose(
        apart, [[0, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 1], [0, 1, 1, 0]], atol=1e-12
    )
    assert not points[:, 2].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pca"}, "did you mean 'pcoa'"),
        ({"method": "tsne", "k": 5}, "the method tsne takes no k"),
        ({"method": "tsne", "n_components": 3}, "t-SNE gives 2 dimensions"),
        ({"method": "tsne", "perplexity": 0}, "perplexity must be a number from 1"),
        ({"k": 1}, "k must be a whole number of 2"),
        ({"min_dist": 2}, "min_dist must be a number from 0 to 1"),
        ({"n_components": 9}, "needs at least 11 rows"),
        ({"method": "pcoa", "n_components": 0}, "n_components must be a whole number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sigsim.InputError, match=message):
        ml.embed(sigsim.from_array(np.eye(9), device="cpu"), **options)


def test_pcoa_of_rows_that_share_nothing(device):
    for count in range(3, 40):
        points = on_host(ml.embed(sigsim.from_array(np.eye(count), device=device), "pcoa"))
        np.testing.assert_allclose(points.T @ points, np.eye(2) / 2, atol=1e-12)
