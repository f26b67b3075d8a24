"""Molecules among the hits."""

import pandas as pd
from dask.base import is_dask_collection
from matplotlib.figure import Figure

from sigsim.errors import InputError, SigsimError, checked_count, require_package
from sigsim.plot.canvas import label, new_figure
from sigsim.table.metadata import find_column, is_cudf

PIXELS = 480, 360
INCHES = 2.4, 2.2


def molecules(
    hits: pd.DataFrame, *, smiles: str = "smiles", most: int = 12, per_row: int = 4
) -> Figure:
    """A grid of the first hits' structures, each with its id and score.

    smiles: the frame's column of them, which `search` adds for `columns="smiles"`.
    """
    require_package("rdkit", "chem", "molecules", "drawing")
    from rdkit import Chem, rdBase

    try:
        from rdkit.Chem import Draw
    except ImportError as error:  # servers often lack X11's libraries
        raise SigsimError(
            f"RDKit cannot draw here ({error}); install that system library"
        ) from None

    checked_count("most", most)
    checked_count("per_row", per_row)
    hits = (
        hits.head(most, npartitions=-1)
        if is_dask_collection(hits) and hasattr(hits, "columns")
        else hits
    )
    hits = hits.head(most).to_pandas() if is_cudf(hits) else hits
    if not isinstance(hits, pd.DataFrame) or hits.empty:
        raise InputError("plot.molecules takes a frame with at least one hit")
    smiles = find_column(smiles, list(map(str, hits.columns)), "the frame")
    several = "query_id" in hits and hits["query_id"][:most].nunique() > 1
    rows = hits.head(most).to_dict("records")
    across, down = min(per_row, len(rows)), -(-len(rows) // per_row)
    figure = new_figure(INCHES[0] * across, INCHES[1] * down)
    for place, hit in enumerate(rows, 1):
        axes = figure.add_subplot(down, across, place)
        axes.set_axis_off()
        with rdBase.BlockLogs():
            molecule = Chem.MolFromSmiles(hit[smiles]) if isinstance(hit[smiles], str) else None
        if molecule is None:
            axes.text(0.5, 0.5, "no structure", ha="center", color="grey")
        else:
            axes.imshow(Draw.MolToImage(molecule, PIXELS))
        score = f"{hit['score']:.3f}" if isinstance(hit.get("score"), float) else ""
        query = f" to {label(hit['query_id'])}" if several else ""
        axes.set_title(
            f"{label(hit.get('target_id', hit.get('id', '')))}\n{score}{query}", fontsize=9
        )
    return figure
