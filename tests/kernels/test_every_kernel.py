"""Small cases that between them launch every CUDA file. `make sanitize` runs these.

Each array is an allocation of its own, since a pool would hide an access beyond its end.
"""

from functools import partial
from importlib.resources import files
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import reference
import sigsim
from reference import assert_same, families_of_bits, families_of_counts, on_host

CASES = {}


def launching(*kernels, settings=({},)):
    def add(case):
        for number, options in enumerate(settings):
            CASES[f"{case.__name__}-{number}"] = partial(case, **options), set(kernels)

    return add


def table(rows):
    return sigsim.from_array(rows, device="gpu", partition_rows=2 * rows.shape[0] // 3).persist()


def check_search(rows, count, given=None, **options):
    library = table(rows if given is None else given)
    scores = on_host(library.score(rows[:count], **options))
    np.testing.assert_allclose(scores[:, :2], reference.scores(rows, rows[:count][:2], **options))
    for selection in ({"k": 10}, {"threshold": 0.9}):
        found = library.search(rows[:count], **selection, **options)
        assert_same(found, reference.hits(scores, **selection))


@launching("bit_filter", "least_shared", "score_survivors", "keep_best", "bit_planes")
def bits(rng, _):
    for width, count in ((166, 3), (1024, 110)):
        check_search(families_of_bits(rng, 2101, width), count)


@launching("hopper_filter", settings=[{"width": width} for width in (100, 881, 2048, 4000)])
def many_queries(rng, patch, width):
    if not pytest.importorskip("sigsim_kernels.cuda.launch").has_warpgroups():
        pytest.skip("needs Hopper")
    patch.setattr("sigsim_kernels.cuda.filter_scorer.LONGEST_QUEUE", 1)
    rows = families_of_bits(rng, 1701, width)
    expected = reference.bit_scores(rows, rows[:131])
    for selection in ({"k": 10}, {"threshold": 0}):
        assert_same(
            table(rows).search(rows[:131], **selection), reference.hits(expected, **selection)
        )


@launching("bit_planes", settings=[{"scale": 1}, {"scale": 0.37}])
def weighted_bits(rng, _, scale):
    for width, count in ((1024, 2), (300, 37)):
        check_search(families_of_bits(rng, 1501, width), count, weights=np.arange(width) * scale)


@launching("bit_popcount")
def old_cards(rng, patch):
    patch.setattr("sigsim_kernels.cuda.launch.has_bit_tensor_cores", lambda: False)
    check_search(families_of_bits(rng, 1501, 166), 3)


@launching("level_bits", "score_survivors", "sparse_rows", "survey")
def counts(rng, _):
    check_search(families_of_counts(rng, 1501, 400), 20)


@launching("sparse_rows", "sums_in_order")
def sparse_fractions(rng, _):
    rows = families_of_counts(rng, 301, 900) * 0.37
    check_search(rows, 20, scipy.sparse.csr_matrix(rows))


@launching("dense_tiles", settings=[{"dtype": dtype} for dtype in (np.uint8, np.float32)])
def dense(rng, _, dtype):
    for count in (2, 100):
        check_search((255 * rng.random((701, 45))).astype(dtype), count)


@launching("general")
def on_an_offset(rng, _):
    check_search(1000 + rng.random((301, 45)), 9)


@launching("centred_rows", "unit_rows", "correlate")
def signals(rng, _):
    rows = rng.normal(size=(301, 75)).astype(np.float32)
    for count, max_lag in ((1, 1), (5, 9)):
        scores, lags = reference.correlations(rows, rows[:count], max_lag)
        found = table(rows).search(rows[:count], metric="xcorr", max_lag=max_lag)
        expected = reference.signed_hits(scores, False, lags)
        np.testing.assert_allclose(found[expected.columns], expected, atol=1e-9)


@launching("gradient_teams", "gradient_rows", "sum_units")
def gradients(rng, _):
    theta, target = rng.normal(size=700), rng.normal(size=701)
    dense = rng.normal(size=(701, 700))
    for rows in (dense, dense > 0, dense * (dense > 2)):
        found = sigsim.ml.gradient(table(rows), theta, target)
        np.testing.assert_allclose(found, rows.T @ (rows @ theta - target), rtol=1e-8)


@launching()
def parameters(rng, _):
    import cupy

    source = """extern "C" __global__ void twice(const double* x, double* out, long n, long step) {
        if (threadIdx.x < n) out[threadIdx.x] = 2 * x[threadIdx.x * step];
    }"""
    values = rng.random(9)
    doubled = sigsim.map_kernel(
        cupy.RawKernel(source, "twice"), da.from_array(cupy.asarray(values))
    )
    np.testing.assert_array_equal(on_host(doubled), 2 * values)


def test_the_cases_cover_every_file():
    names = [path.name for path in files("sigsim_kernels.cuda").iterdir()]
    sources = {name.removesuffix(".cu") for name in names if name.endswith(".cu")}
    assert sources == {"parameters"}.union(*(kernels for _, kernels in CASES.values()))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_kernels(name, monkeypatch):
    import cupy

    from sigsim_kernels.cuda import launch

    (case, kernels), launched, compiled = CASES[name], set(), launch._compiled
    monkeypatch.setattr(launch, "_compiled", lambda p: launched.add(p.name) or compiled(p))
    unpooled = partial(SimpleNamespace, total_bytes=lambda: 0)
    monkeypatch.setattr(launch, "_scratch_pool", lambda allocate: unpooled(malloc=allocate))
    allocator = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(None)
    try:
        with dask.config.set(scheduler="sync"):  # a sanitizer runs one kernel at a time anyway
            case(np.random.default_rng(0), monkeypatch)
    finally:
        cupy.cuda.set_allocator(allocator)
    assert kernels <= launched
