"""Pearson and cross-correlation on one GPU, through the public interface, beside PyTorch."""

from collections.abc import Callable, Iterable
from functools import partial

import cupy
import cupyx
import numpy as np
import pandas as pd
import torch
from scipy.fft import next_fast_len

import noise
import sigsim
from card import release
from harness import begin, report, timed
from molecules import Molecules

K = 10
MEMORY_RATE, LINK_RATE = 3050, 55  # GB/s, of an H100
TORCH_CELLS = 1 << 27  # of a step's results
CONVOLVED_SHARE = 50  # conv1d is slow, so it gets one row in so many


def units(rows: torch.Tensor) -> torch.Tensor:
    rows = rows - rows.mean(1, keepdim=True)
    return rows / rows.norm(dim=1, keepdim=True)


def by_fft(rows: torch.Tensor, queries: torch.Tensor, max_lag: int) -> torch.Tensor:
    """[row, query, lag], for rows and queries that are centred and of unit length."""
    length = next_fast_len(rows.shape[1] + max_lag, real=True)
    padded = torch.nn.functional.pad(queries, (0, length - queries.shape[1]))
    spectra = torch.fft.rfft(padded.roll(-max_lag, 1)).conj() / length
    products = torch.fft.rfft(rows, length)[:, None] * spectra
    return torch.fft.irfft(products, length, norm="forward")[..., : 2 * max_lag + 1]


def by_conv1d(rows: torch.Tensor, queries: torch.Tensor, max_lag: int) -> torch.Tensor:
    return torch.nn.functional.conv1d(rows[:, None], queries[:, None], padding=max_lag)


def by_product(rows: torch.Tensor, queries: torch.Tensor, max_lag: int) -> torch.Tensor:
    return (rows @ queries.T)[..., None]


def torch_search(
    method: Callable, parts: Iterable[torch.Tensor], queries: torch.Tensor, max_lag: int
) -> list[np.ndarray]:
    """The rows, scores and lags of each query's best, as [query, rank]."""
    found, first = [], 0
    cells = len(queries) * (queries.shape[1] + max_lag if max_lag else 1)
    for part in parts:
        for rows in part.split(max(K, TORCH_CELLS // cells)):
            scores, lags = method(rows, queries, max_lag).max(2)
            scores, best = scores.topk(min(K, len(rows)), 0)
            found.append((best + first, scores, lags.gather(0, best) - max_lag))
            first += len(rows)
    columns = [torch.cat(column) for column in zip(*found, strict=True)]
    best = columns[1].topk(K, 0).indices
    return [column.gather(0, best).T.cpu().numpy() for column in columns]


def check(hits: pd.DataFrame, parts: Iterable, queries: np.ndarray, max_lag: int = 0) -> None:
    """The first four queries, against float64 over the whole table."""
    exact = (
        units(rows.double())
        for part in parts
        for rows in torch.as_tensor(part, device="cuda").split(TORCH_CELLS // part.shape[1])
    )
    some = units(torch.as_tensor(queries[:4], device="cuda").double())
    rows, scores, lags = torch_search(by_fft if max_lag else by_product, exact, some, max_lag)
    hits = hits[: rows.size]
    np.testing.assert_array_equal(hits["target_id"], rows.ravel())
    np.testing.assert_array_equal(hits.get("lag", 0), lags.ravel())
    np.testing.assert_allclose(hits["score"], scores.ravel(), rtol=0, atol=1e-12)
    torch.cuda.empty_cache()


def made(parts: list[tuple]) -> Iterable[cupy.ndarray]:
    return (noise.block(*part) for part in parts)


def resident(_: Molecules, rows: int) -> None:
    for dtype, count in ((np.float32, rows), (np.float64, rows // 2)):
        begin(f"Pearson of one reference over {count:,} resident rows of {dtype.__name__}")
        parts, query = noise.blocks(count, dtype=dtype), noise.block(0, 1, dtype=dtype).get()
        library, size = noise.library(parts).persist(), count * query.nbytes / 1e9
        release()
        hits, seconds = timed(partial(library.search, query, metric="pearson"), 21)
        report("Top 10", seconds, "s")
        least = 0.75 * MEMORY_RATE * (dtype is np.float32)
        report("Top 10", size / seconds, "GB/s", at_least=least)
        every = library.score(query, metric="pearson")
        scores, seconds = timed(partial(every.compute, scheduler="sync"), 9)
        report("Every score", size / seconds, "GB/s")
        assert scores[hits["target_id"].to_numpy(), 0].tolist() == hits["score"].tolist()
        del library, every
        check(hits, made(parts), query)


def from_host(_: Molecules, rows: int) -> None:
    begin(f"Pearson of one reference over {rows:,} rows of float32 in the host's memory")
    pinned, first = cupyx.empty_pinned((rows, noise.WIDTH), np.float32), 0
    for block in made(noise.blocks(rows)):
        block.get(out=pinned[first : (first := first + len(block))])
    query, found = noise.block(0, 1).get(), []
    for name, array in (("pinned", pinned), ("pageable", pinned.copy())):
        library = sigsim.from_array(array, device="gpu")
        hits, seconds = timed(partial(library.search, query, metric="pearson"), 5)
        least = 0.75 * LINK_RATE * (array is pinned)
        report(f"In {name} memory", array.nbytes / seconds / 1e9, "GB/s", at_least=least)
        found.append(hits)
    assert found[0].equals(found[1])
    check(found[0], made(noise.blocks(rows)), query)


def lagged(_: Molecules, rows: int) -> None:
    settings = {
        1024: [(1, 2), (1, 64), (16, 64), (1, 1023), (1024, 0)],
        8192: [(1, 512), (1, 8191)],
    }
    for width, cases in settings.items():
        parts = noise.blocks(count := rows * noise.WIDTH // width, width)
        library = noise.library(parts).persist()
        ready = [units(torch.as_tensor(block)) for block in made(parts)]
        for references, max_lag in cases:
            begin(f"`xcorr`, {references:,} by {count:,} rows of {width}, `max_lag={max_lag}`")
            queries = noise.block(0, references, width).get()
            search = partial(library.search, queries, metric="xcorr", max_lag=max_lag)
            hits, seconds = timed(search, 7)
            report("sigsim", seconds, "s", at_most=torch_seconds(ready, queries, max_lag, hits))
            check(hits, made(parts), queries, max_lag)


def torch_seconds(
    ready: list[torch.Tensor], queries: np.ndarray, max_lag: int, hits: pd.DataFrame
) -> float:
    references, times = units(torch.as_tensor(queries, device="cuda")), []
    for method in (by_fft, by_conv1d) if max_lag else (by_product,):
        share = CONVOLVED_SHARE if method is by_conv1d else 1
        parts = [part[: len(part) // share] for part in ready]
        found, seconds = timed(partial(torch_search, method, parts, references, max_lag), 1)
        if share == 1:
            np.testing.assert_allclose(found[1].ravel(), hits["score"], atol=1e-4)
        report(f"PyTorch: {method.__name__.replace('_', ' ')}", share * seconds, "s")
        times.append(share * seconds)
    return min(times)


def sliding(_: Molecules, samples: int) -> None:
    record = noise.block(1, 1, samples)[0]
    windows = sigsim.from_signal(record, width=256, device="gpu").persist()
    for count in (1, 100):
        begin(f"Templates of 256, {count} at once, along a record of {samples:,} samples")
        templates = noise.block(0, count, 256).get()
        search = partial(windows.search, templates, metric="pearson")
        hits, seconds = timed(search, 7)
        report("Top 10", seconds, "s")
        separated = timed(partial(search, min_separation=256), 7)[1]
        report("Top 10: with `min_separation=256`", separated, "s")
        check(hits, [torch.as_tensor(record).unfold(0, 256, 1)], templates)


CASES = {
    "resident": (resident, 10_000_000),
    "host": (from_host, 2_000_000),
    "lags": (lagged, 1_000_000),
    "sliding": (sliding, 8_640_000),
}
