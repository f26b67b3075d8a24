"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SCORING, METADATA, INPUT, RUNNING = "Scoring", "Metadata", "Input", "Running"

Library = Annotated[
    str, Argument(help="A Parquet, FPS, .npy or .npz file, or a glob, folder or URL of them.")
]
K = Annotated[int | None, Option("-k", help="Hits a query; 10 without a threshold.")]
Threshold = Annotated[float | None, Option(help="The least score of a hit.")]
Output = Annotated[Path | None, Option("-o", "--output", help="A .csv, .tsv or .parquet file.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Do not mark CSV text that looks like a formula.")
]
Metric = Annotated[
    str,
    Option(
        help="ruzicka (tanimoto), jaccard, dice, tversky, containment, cosine or pearson.",
        rich_help_panel=SCORING,
    ),
]
Alpha = Annotated[
    float | None, Option(help="Tversky's weight on the query's own.", rich_help_panel=SCORING)
]
Beta = Annotated[
    float | None, Option(help="Tversky's weight on the target's own.", rich_help_panel=SCORING)
]
Normalize = Annotated[
    bool, Option("--normalize", help="Divide each row by its total.", rich_help_panel=SCORING)
]
Weights = Annotated[
    Path | None, Option(help="A weight a feature: .npy, or text.", rich_help_panel=SCORING)
]
QueryWeights = Annotated[
    Path | None, Option(help="Other weights for the queries.", rich_help_panel=SCORING)
]
Columns = Annotated[
    str | None, Option(help="The hits' metadata to add, as A,B.", rich_help_panel=METADATA)
]
QueryColumns = Annotated[
    str | None, Option(help="The queries' metadata to add, as A,B.", rich_help_panel=METADATA)
]
Where = Annotated[
    str | None,
    Option(help='Keep the library\'s rows that pass, as in "mw < 500".', rich_help_panel=METADATA),
]
Id = Annotated[
    str | None,
    Option("--id", help="The id column; by default 'id', or the row.", rich_help_panel=INPUT),
]
Signature = Annotated[
    str | None,
    Option(help="The signature's column, or its columns as A,B,C.", rich_help_panel=INPUT),
]
Counts = Annotated[
    str | None, Option(help="The column with the counts of hashed features.", rich_help_panel=INPUT)
]
Kind = Annotated[
    str | None,
    Option(
        help="dense (a value a feature), packed (bits) or hashed (feature ids).",
        rich_help_panel=INPUT,
    ),
]
Width = Annotated[int | None, Option(help="The number of features.", rich_help_panel=INPUT)]
PartitionRows = Annotated[
    int | None, Option(help="The most rows in a partition.", rich_help_panel=INPUT)
]
Device = Annotated[str, Option(help="auto, cpu or gpu.", rich_help_panel=RUNNING)]
Scheduler = Annotated[
    str | None, Option(help="The address of a running Dask scheduler.", rich_help_panel=RUNNING)
]
Workers = Annotated[
    int | None, Option(help="Start a cluster of this many workers.", rich_help_panel=RUNNING)
]


def comma_list(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()
