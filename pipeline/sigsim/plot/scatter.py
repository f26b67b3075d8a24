"""A map of a table's rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sigsim.errors import InputError
from sigsim.plot.canvas import axes_for, label
from sigsim.signatures import Signatures, table_of
from sigsim.table.join import as_matrix
from sigsim.table.metadata import as_series, to_pandas
from sigsim.table.row_order import require_row_order
from sigsim_kernels.arrays import to_host

COLOURS = np.array([*colormaps["tab10"](range(10))[[0, 1, 2, 3, 4, 5, 6, 8, 9]], (0, 0, 0, 1)])
OTHER, MISSING = (0.6, 0.6, 0.6, 1), (0.85, 0.85, 0.85, 1)


def embedding(
    library: Signatures,
    coordinates: Any,
    *,
    color: Any = None,
    categorical: bool | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The first two columns of `ml.embed`'s coordinates, a point a row.

    color: a column's name, or a value for each row.
    categorical: colour the ten commonest values, and grey the rest. By default, this is done for
        all but numbers of more than ten values, which get a colour scale.
    """
    table, points = table_of(library, "plot.embedding"), as_matrix(coordinates, "plot.embedding")
    points = to_host(points.compute() if hasattr(points, "compute") else points)
    if len(points) != table.rows or points.shape[1] < 2:
        raise InputError(
            f"the coordinates need two columns and {table.rows:,} rows, not {points.shape}"
        )
    require_row_order(table, coordinates, "the coordinates")
    require_row_order(table, color, "the colours")
    title = color if isinstance(color, str) else ""
    values = to_pandas(table.metadata([color])).iloc[:, 0] if title else color
    values = None if values is None else as_series(values, table.rows, "the colours")

    figure, axes = axes_for(ax, 7.5, 6)
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    # Shuffled, so that no part of the table hides the rest.
    order = np.random.default_rng(0).permutation(len(points))
    style = {
        "s": np.clip(30_000 / max(1, len(points)), 0.2, 30),
        "linewidths": 0,
        "rasterized": True,
    }
    if values is None:
        axes.scatter(*points[:, :2].T, **style)
        return figure
    numeric = values.dtype.kind in "iuf"
    if categorical is False and not numeric:
        raise InputError(f"a colour scale needs numbers, not {values.dtype}")
    if categorical or (categorical is None and not (numeric and values.nunique() > len(COLOURS))):
        colours, layers = _by_category(axes, values, title)
        order = order[np.argsort(layers[order], kind="stable")]
        axes.scatter(points[order, 0], points[order, 1], c=colours[order], **style)
    else:
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        known = np.isfinite(numbers)
        axes.scatter(*points[~known, :2].T, color=MISSING, **style)
        _by_scale(axes, points[order[known[order]], :2], numbers[order[known[order]]], title, style)
    return figure


def _by_category(axes: Axes, values: pd.Series, title: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's colour and layer, with the greys beneath. Adds the legend."""
    try:
        codes, names = pd.factorize(values, sort=True)
    except (TypeError, NotImplementedError):
        raise InputError("the colours must be numbers, text or dates, all of one kind") from None
    shown = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[: len(COLOURS)])
    palette = np.array([OTHER] * len(names) + [MISSING])  # a null's code is -1
    palette[shown] = COLOURS[: len(shown)]
    entries = [(label(names[code]), palette[code]) for code in shown]
    if len(names) > len(shown):
        entries.append((f"{len(names) - len(shown):,} others", OTHER))
    if (codes < 0).any():
        entries.append(("missing", MISSING))
    handles = [Line2D([], [], marker="o", linestyle="", color=colour) for _, colour in entries]
    legend = axes.legend(
        handles,
        ["-"] * len(handles),
        title=label(title),
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    # Set afterwards, since a legend drops a name that starts with an underscore.
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)
    return palette[codes], np.isin(codes, shown) * 1 + (codes >= 0)


def _by_scale(
    axes: Axes, points: np.ndarray, numbers: np.ndarray, title: str, style: dict[str, Any]
) -> None:
    """From the 1st to the 99th percentile, so that a few outliers do not flatten the rest."""
    if not len(numbers):
        return
    lowest, highest = np.percentile(numbers, [1, 99], method="nearest")
    dots = axes.scatter(points[:, 0], points[:, 1], c=numbers, vmin=lowest, vmax=highest, **style)
    beyond = int(numbers.min() < lowest) + 2 * int(numbers.max() > highest)
    extend = ("neither", "min", "max", "both")[beyond]
    axes.figure.colorbar(dots, ax=axes, label=label(title), extend=extend, shrink=0.7)
