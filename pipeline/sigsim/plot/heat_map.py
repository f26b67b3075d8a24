"""The distances within a table."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from sigsim.errors import InputError
from sigsim.plot.canvas import axes_for, label

MOST_LABELLED = 60


def distances(frame: pd.DataFrame, *, reorder: bool = True, ax: Axes | None = None) -> Figure:
    """A heat map of the frame that `Signatures.distances` gives.

    reorder: put similar rows together, by average linkage.
    """
    if not isinstance(frame, pd.DataFrame) or frame.empty or len(frame) != frame.shape[1]:
        raise InputError("plot.distances takes the square frame that distances() gives")
    if any(dtype.kind not in "iuf" for dtype in frame.dtypes) or not np.isfinite(frame).all(
        axis=None
    ):
        raise InputError("the distances to plot must be finite numbers")
    matrix, order = frame.to_numpy(np.float64), np.arange(len(frame))
    if reorder and len(frame) > 2:
        pairs = squareform(matrix + matrix.T, checks=False)
        order = leaves_list(linkage(pairs - pairs.min(), "average"))

    figure, axes = axes_for(ax, 8, 7)
    image = axes.imshow(matrix[np.ix_(order, order)], cmap="magma", vmin=min(0, matrix.min()))
    figure.colorbar(image, ax=axes, label="distance", shrink=0.7)
    named = order if len(order) <= MOST_LABELLED else order[:0]
    size = min(9, 380 / len(order))
    for axis, names, turn in ((axes.xaxis, frame.columns, 90), (axes.yaxis, frame.index, 0)):
        axis.set_ticks(
            range(len(named)), list(map(label, names[named])), fontsize=size, rotation=turn
        )
    if not len(named):
        axes.set_xlabel(f"{len(order):,} rows")
    return figure
