"""The least-squares gradient and `Ridge` on one GPU, through the public interface."""

from collections.abc import Iterable
from functools import partial

import cupy
import numpy as np

import noise
import recombine
import sigsim
from card import release
from harness import begin, report, timed, timed_once
from molecules import WIDTH, Molecules

THETA = np.random.default_rng(0).normal(size=WIDTH)
CHECKED_ROWS = 250_000  # at a time, in float64


def unpacked(words: cupy.ndarray) -> cupy.ndarray:
    return cupy.unpackbits(words.view(np.uint8).ravel(), bitorder="little").reshape(len(words), -1)


def slabs(blocks: Iterable[cupy.ndarray]) -> Iterable[cupy.ndarray]:
    for block in blocks:
        yield from cupy.split(block, list(range(CHECKED_ROWS, len(block), CHECKED_ROWS)))


def check(found: np.ndarray, matrices: Iterable[cupy.ndarray], target: np.ndarray) -> None:
    expected, theta, first = cupy.zeros(len(THETA)), cupy.asarray(THETA), 0
    for matrix in matrices:
        matrix, own = matrix.astype(np.float64), target[first : (first := first + len(matrix))]
        expected += matrix.T @ (matrix @ theta - cupy.asarray(own))
    np.testing.assert_allclose(found, expected.get(), atol=1e-11 * np.abs(found).max())


def dense(_: Molecules, rows: int) -> None:
    begin(f"The gradient over {rows:,} rows of float32")
    parts, target = noise.blocks(rows), np.random.default_rng(1).normal(size=rows)
    library = noise.library(parts, {"y": target}).persist()
    found, seconds = timed(partial(sigsim.ml.gradient, library, THETA, "y"), 21)
    report("sigsim", seconds, "s")
    del library
    release()

    matrix, first = cupy.empty((rows, noise.WIDTH), np.float32), 0
    for part in parts:
        matrix[first : (first := first + part[1])] = noise.block(*part)
    theta, on_gpu = (cupy.asarray(vector, np.float32) for vector in (THETA, target))
    _, theirs = timed(lambda: (matrix.T @ (matrix @ theta - on_gpu)).get(), 21)
    report("CuPy's two products, in float32", theirs, "s")
    report("CuPy's time over sigsim's", theirs / seconds, "times", at_least=1.5)
    check(found, slabs([matrix]), target)


def packed(molecules: Molecules, rows: int) -> None:
    parents = molecules.words()
    begin(f"The gradient over {rows:,} rows of packed bits")
    random, makers = np.random.default_rng(1), recombine.block_makers(parents, rows)
    planted = cupy.asarray(random.normal(size=WIDTH), np.float32)
    products = [unpacked(words) @ planted for words in slabs(make() for make in makers)]
    target = cupy.concatenate(products).get() + random.normal(size=rows)
    library = recombine.library(parents, rows, metadata={"y": target}).persist()
    found, seconds = timed(partial(sigsim.ml.gradient, library, THETA, "y"), 21)
    report("The target: in a column", seconds, "s", at_most=50e-3)
    for name, given in (("CuPy", cupy.asarray(target)), ("NumPy", target)):
        again, seconds = timed(partial(sigsim.ml.gradient, library, THETA, given), 5)
        report(f"The target: in a {name} array", seconds, "s")
        assert again.tobytes() == found.tobytes()

    model, seconds = timed_once(partial(sigsim.ml.Ridge().fit, library, "y"))
    report(f"`Ridge`, in {model.n_iter_[0]} steps", seconds, "s")
    assert np.median(np.abs(model.coef_ - planted.get())) < 30 / rows**0.5
    check(found, map(unpacked, slabs(make() for make in makers)), target)


def counts(molecules: Molecules, rows: int) -> None:
    parents = molecules.words()
    begin(f"The gradient over {rows:,} rows of sparse counts")
    factors = cupy.asarray(np.random.default_rng(2).integers(1, 4, WIDTH, np.uint8))
    bits = recombine.library(parents, rows).to_dask_array().rechunk((CHECKED_ROWS * 2, -1))
    target = np.random.default_rng(1).normal(size=rows)
    library = sigsim.from_array(bits * factors, metadata={"y": target}, device="gpu").persist()
    found, seconds = timed(partial(sigsim.ml.gradient, library, THETA, "y"), 21)
    report("sigsim", seconds, "s")
    blocks = (make() for make in recombine.block_makers(parents, rows))
    check(found, (unpacked(words) * factors for words in slabs(blocks)), target)


CASES = {
    "dense": (dense, 8_000_000),
    "packed": (packed, 100_000_000),
    "counts": (counts, 20_000_000),
}
