"""The options that several commands share."""

from typing import Annotated

from typer import Argument, Option

SCORING, METADATA, INPUT, RUNNING = "Scoring", "Metadata", "Input", "Running"

Library = Annotated[
    str, Argument(help="A Parquet, FPS, .npy or .npz file, or a glob, folder or URL of them.")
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
Kind = Annotated[
    str | None,
    Option(help="dense (a value a feature) or packed (bits).", rich_help_panel=INPUT),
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
