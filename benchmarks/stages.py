"""Graphs, maps and clusters on one GPU, through the public interface, beside nvMolKit."""

import time
from functools import partial

import cupy
import numpy as np

import recombine
import sigsim
from harness import begin, report, timed, timed_once
from molecules import Molecules

K = 15
THRESHOLD = 0.6
CHECKED_ROWS = 200
FEWEST_ROWS = 1000  # for `pick_diverse`
DENSE_ROWS = 20_000  # nvMolKit's matrix of their distances takes 3.2 GB


def check_butina(labels: cupy.ndarray, centres: cupy.ndarray, scores_of: partial) -> None:
    """A sample of the centres: each has exactly those of its neighbours that were still free."""
    step = max(1, len(centres) // CHECKED_ROWS)
    for number in range(0, len(centres), step):
        near = scores_of(int(centres[number])) >= THRESHOLD
        near[centres[number]] = True
        assert ((near & (labels >= number)) == (labels == number)).all()


def ruzicka(counts: cupy.ndarray, row: int) -> cupy.ndarray:
    shared = cupy.minimum(counts, counts[row]).sum(axis=1)
    return shared / cupy.maximum(counts, counts[row]).sum(axis=1)


def tanimoto(words: cupy.ndarray, row: int) -> cupy.ndarray:
    shared = cupy.bitwise_count(words & words[row]).sum(axis=1)
    return shared / cupy.bitwise_count(words | words[row]).sum(axis=1)


def explore(molecules: Molecules, rows: int) -> None:
    counts = molecules.folded()[: max(rows, FEWEST_ROWS)]
    begin(f"{counts.shape[0]:,} molecules, from count fingerprints on the host")
    for warm in (False, True):
        times = [time.perf_counter()]
        library = sigsim.from_array(counts, device="gpu").persist()
        times.append(time.perf_counter())
        neighbours, distances = sigsim.ml.knn(library, k=K)
        times.append(time.perf_counter())
        points = sigsim.ml.embed(library, k=K)
        times.append(time.perf_counter())
        labels, centres = sigsim.ml.cluster(library, threshold=THRESHOLD, return_centers=True)
        times.append(time.perf_counter())
        if not warm:
            report("All four steps: in a new process", times[-1] - times[0], "s")
    names = "encoding", "`knn`", "UMAP with a graph of its own", "Butina"
    report("All four steps: again", times[-1] - times[0], "s", at_most=30)
    for name, seconds in zip(names, np.diff(times), strict=True):
        report(f"Each: {name}", seconds, "s")
    report("t-SNE", timed_once(partial(sigsim.ml.embed, library, "tsne"))[1], "s")
    report(
        "`pick_diverse` of 1,000", timed(partial(sigsim.ml.pick_diverse, library, 1000), 1)[1], "s"
    )

    scores_of = partial(ruzicka, cupy.asarray(counts.toarray()))
    check_butina(labels, centres, scores_of)
    closer = []
    for row in range(0, len(points), len(points) // CHECKED_ROWS):
        assert (cupy.sort(1 - scores_of(row))[:K] == distances[row]).all()
        apart = cupy.linalg.norm(points - points[row], axis=1)
        closer.append(float((apart < apart[neighbours[row, 1]]).mean()))
    assert np.median(closer) < 0.01  # a random map would give one half


def our_butina(words: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    library = sigsim.from_array(words, kind="packed", device="gpu")
    return sigsim.ml.cluster(library, threshold=THRESHOLD, return_centers=True)


def butina(molecules: Molecules, rows: int) -> None:
    words = recombine.children(molecules.words(), 1, rows)
    for some in (words, words[: rows // 10], words[: rows // 50]):
        begin(f"Butina of {len(some):,} rows of bits at {THRESHOLD}")
        (labels, centres), seconds = timed(partial(our_butina, some), 1)
        report(f"sigsim: {len(centres):,} clusters in", seconds, "s", at_most=60)
        check_butina(labels, centres, partial(tanimoto, some))
        if some is not words:
            nvmolkit_butina(some, labels)


def nvmolkit_butina(words: cupy.ndarray, ours: cupy.ndarray) -> None:
    """Its fused form counts free neighbours again after each cluster; its dense one need not."""
    import torch
    from nvmolkit.clustering import butina, fused_butina
    from nvmolkit.similarity import crossTanimotoSimilarity

    prints, cutoff = torch.as_tensor(words.view(np.int32)), 1 - THRESHOLD + 1e-7
    labels, seconds = timed(lambda: fused_butina(prints, cutoff).cluster_ids.numpy(), 1)
    report(f"nvMolKit, fused: {labels.max() + 1:,} clusters in", seconds, "s")
    if len(words) <= DENSE_ROWS:

        def dense() -> np.ndarray:
            distances = 1 - crossTanimotoSimilarity(prints).torch()
            return butina(distances, cutoff, reordering=False).cluster_ids.numpy()

        labels, seconds = timed(dense, 1)
        report(f"nvMolKit, dense: {labels.max() + 1:,} clusters in", seconds, "s")
        assert len(set(zip(labels, ours.get(), strict=True))) == labels.max() + 1 == ours.max() + 1


CASES = {"molecules": (explore, 178_190), "butina": (butina, 1_000_000)}
