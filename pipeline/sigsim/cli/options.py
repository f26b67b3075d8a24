"""The options that several commands share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

SCORING, METADATA, INPUT, RUNNING = "Scoring", "Metadata", "Input", "Running"

Library = Annotated[
    str,
    Argument(
        help="A .sigs library; a Parquet, CSV, TSV, xlsx, BIOM, SMILES, SDF, FPS, FPC, sourmash, "
        ".npy or .npz file; or a glob, folder or URL of them."
    ),
]
K = Annotated[int | None, Option("-k", help="Hits a query; 10 without a threshold.")]
Threshold = Annotated[float | None, Option(help="The least score of a hit.")]
MinSeparation = Annotated[
    int | None, Option(help="In a record, the least number of samples between hits.")
]
Output = Annotated[
    str | None, Option("-o", "--output", help="A .csv, .tsv or .parquet file, or its URL.")
]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Do not mark CSV text that looks like a formula.")
]
Metric = Annotated[
    str,
    Option(
        help="ruzicka (tanimoto), jaccard, dice, tversky, containment, cosine, pearson or xcorr.",
        rich_help_panel=SCORING,
    ),
]
Alpha = Annotated[
    float | None, Option(help="Tversky's weight on the query's own.", rich_help_panel=SCORING)
]
Beta = Annotated[
    float | None, Option(help="Tversky's weight on the target's own.", rich_help_panel=SCORING)
]
MaxLag = Annotated[
    int | None, Option(help="The largest shift that xcorr tries.", rich_help_panel=SCORING)
]
Absolute = Annotated[
    bool, Option("--absolute", help="Rank correlations by their size.", rich_help_panel=SCORING)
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
    str | None, Option(help="The library's metadata to add, as A,B.", rich_help_panel=METADATA)
]
QueryColumns = Annotated[
    str | None, Option(help="The queries' metadata to add, as A,B.", rich_help_panel=METADATA)
]
Device = Annotated[str, Option(help="auto, cpu or gpu.", rich_help_panel=RUNNING)]


Group = Mapping[str, tuple[Any, Any]]  # each option's annotation and default

WRITING: Group = {"output": (Output, None), "verbatim": (Verbatim, False)}
SCORING_OPTIONS: Group = {
    "metric": (Metric, "ruzicka"),
    "alpha": (Alpha, None),
    "beta": (Beta, None),
    "max_lag": (MaxLag, None),
    "absolute": (Absolute, False),
    "normalize": (Normalize, False),
    "weights": (Weights, None),
    "query_weights": (QueryWeights, None),
}
SEARCHING: Group = {
    "k": (K, None),
    "threshold": (Threshold, None),
    "min_separation": (MinSeparation, None),
    **WRITING,
    **SCORING_OPTIONS,
    "columns": (Columns, None),
    "query_columns": (QueryColumns, None),
}


def _input(kind: Any, help: str, *flags: str, default: Any = None) -> tuple[Any, Any]:
    return Annotated[kind, Option(*flags, help=help, rich_help_panel=INPUT)], default


def _metadata(help: str) -> tuple[Any, Any]:
    return Annotated[str | None, Option(help=help, rich_help_panel=METADATA)], None


def _running(kind: Any, help: str) -> tuple[Any, Any]:
    return Annotated[kind | None, Option(help=help, rich_help_panel=RUNNING)], None


# Named as the fields of `Options` are.
READING: Group = {
    "id": _input(str | None, "The id column; by default 'id', or the row."),
    "signature": _input(str | None, "The signature's column, or its columns as A,B,C or A:C."),
    "counts": _input(str | None, "The column with the counts of hashed features."),
    "kind": _input(str | None, "dense (a value a feature), packed (bits) or hashed (feature ids)."),
    "width": _input(
        int | None,
        "The number of features, or of a window's samples; for molecules, 2048 by default.",
    ),
    "smiles": _input(str | None, "The column of SMILES; by default 'smiles'."),
    "fingerprint": _input(
        str | None,
        "morgan (the default), atom-pairs or rdkit, each also with -counts or -unfolded; or maccs.",
    ),
    "radius": _input(int | None, "Of a Morgan fingerprint; 2 by default."),
    "ksize": _input(int | None, "Which of sourmash's sketches to read."),
    "transpose": _input(bool, "Swap a table's rows and features.", "--transpose", default=False),
    "header": _input(bool | None, "Whether a first row of numbers holds names."),
    "decimal": _input(str | None, "The decimal mark, . or , where a table leaves it open."),
    "encoding": _input(str | None, "Of text that is not Unicode or Western European."),
    "sheet": _input(str | None, "Of a workbook that has several."),
    "step": _input(int | None, "Take a .npy file for a record, with windows this far apart."),
    "on_error": _input(str, "fail, or skip to leave out and report bad rows.", default="fail"),
    "partition_rows": _input(int | None, "The most rows in a partition."),
}
OF_THE_QUERIES: Group = {
    **{
        f"query_{name}": _input(str | None, f"Replaces --{name} for the queries.")
        for name in ("id", "signature", "counts", "kind", "sheet")
    },
    "query_smiles": _input(
        str | None, "Replaces --smiles; without --queries, a SMILES to look for."
    ),
    "query_transpose": _input(bool | None, "Replaces --transpose for the queries."),
    "query_where": _metadata('Keep the queries that pass, as in "batch = 7".'),
}
# A job takes these too, for all its steps.
OF_ANY_INPUT: Group = {
    "max_skipped": _running(int, "Fail, and publish nothing, if more rows are skipped."),
    "rejected": _running(str, "List the skipped rows in this .csv, .tsv or .parquet file."),
    "storage_options": _input(str | None, "For fsspec, as JSON: '{\"anon\": true}'."),
}
OPENING: Group = {
    "metadata": _metadata("A table of more metadata: CSV, TSV, xlsx or Parquet."),
    "metadata_on": _metadata(
        "Its column that matches the ids; by default its own id. '' pairs rows in order."
    ),
    "metadata_sheet": _metadata("Its sheet, if it is a workbook with several."),
    "metadata_decimal": _metadata("Its decimal mark, . or , where it leaves that open."),
    "metadata_encoding": _metadata("Its encoding, if not Unicode or Western European."),
    "where": _metadata('Keep the rows that pass, as in "mw < 500".'),
    **READING,
    **OF_ANY_INPUT,
    "device": (Device, "auto"),
}
# Of a whole run, be it of one command or of a job.
RUNNING_OPTIONS: Group = {
    "scheduler": _running(str, "The address or scheduler file of a running Dask cluster."),
    "workers": _running(int, "Start a cluster of this many workers; 0 for none."),
    "dashboard_address": _running(str, "Where its dashboard listens; 127.0.0.1:8787 by default."),
    "memory_limit": _running(str, "Host memory for each of its workers, such as 64GB."),
    "device_memory_limit": _running(str, "GPU memory beyond which they spill; 0.8 by default."),
    "rmm_pool_size": _running(str, "A fixed pool of GPU memory for each; 0 for no pool."),
    "local_directory": _running(str, "Where they spill to."),
    "cluster_timeout": _running(
        str, "How long to wait for a scheduler or workers; 60s by default."
    ),
    "timeout": _running(str, "Stop and fail after this long, such as 90m."),
    "report": _running(str, "Record the run in this .json file, also if it fails."),
    "performance_report": _running(str, "Save Dask's performance report as this .html file."),
}
JOB_OPTIONS: Group = {
    "state": _running(str, "The folder that remembers finished work; .sigsim beside the job."),
    **OF_ANY_INPUT,
    "device": _running(str, "auto (the default), cpu or gpu."),
    **RUNNING_OPTIONS,
}


def with_options(*groups: Group) -> Callable[[Any], Any]:
    """Typer reads options off a signature. These join it, and arrive among the keywords."""

    def extended(command: Any) -> Any:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind is not each.VAR_KEYWORD] + [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default
            )
            for group in groups
            for name, (kind, default) in group.items()
        ]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return extended
