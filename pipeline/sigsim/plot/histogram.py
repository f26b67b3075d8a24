"""The distribution of scores."""

import sys
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sigsim.errors import InputError, checked_count, checked_number, require_columns
from sigsim.plot.canvas import axes_for
from sigsim.runtime.engine import compute
from sigsim.runtime.tasks import blocks_of, mapped
from sigsim.table.join import as_matrix
from sigsim_kernels.arrays import Array, module_of, on_gpu, to_host


def scores(
    values: Any,
    *,
    bins: int = 100,
    threshold: float | None = None,
    absolute: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """A histogram on a log scale, since the scores of interest are in the thin tail.

    values: a frame of hits, or an array such as `score` gives. A Dask array is counted block by
        block where it is, so it may be of any size.
    threshold: marked by a line, with the number of scores that reach it.
    absolute: count the scores by their size.
    """
    checked_count("bins", bins)
    if threshold is not None:
        checked_number("threshold", threshold, -sys.float_info.max, sys.float_info.max)
    if hasattr(values, "columns"):
        require_columns(["score"], list(map(str, values.columns)), "the frame")
        values = values["score"]
    values = as_matrix(values, "plot.scores")
    if values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"there are no scores to plot in {values.size} values of {values.dtype}")
    values = abs(values) if absolute else values
    ranges = np.array(_over_blocks(_range, values))
    if not np.isfinite(ranges).all():
        raise InputError("the scores to plot must be finite")
    edges = np.linspace(min(0, ranges.min()), max(1, ranges.max()), bins + 1)
    counts, passing = zip(*_over_blocks(partial(_counted, edges, threshold), values), strict=True)

    figure, axes = axes_for(ax, 6, 3.5)
    axes.stairs(sum(counts), edges, fill=True)
    axes.set(xlabel="score", ylabel="pairs", yscale="log", xlim=edges[[0, -1]], ylim=(0.5, None))
    axes.spines[["top", "right"]].set_visible(False)
    if threshold is not None:
        note = f"{sum(passing):,} of {values.size:,} reach {threshold:g}"
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label=note)
        axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1))
    return figure


def _over_blocks(function: Any, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, da.Array):
        return (function(values),)
    return compute(mapped("plot", function, blocks_of(values)), gpu=on_gpu(values._meta))


def _range(block: Array) -> tuple[float, float]:
    return (float(block.min()), float(block.max())) if block.size else (0, 1)


def _counted(edges: np.ndarray, threshold: float | None, block: Array) -> tuple[np.ndarray, int]:
    xp, values = module_of(block), block.ravel().astype(np.float64, copy=False)
    passing = 0 if threshold is None else int((values >= threshold).sum())
    return to_host(xp.histogram(values, xp.asarray(edges))[0]), passing
