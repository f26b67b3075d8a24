"""The one object to learn."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigsim.errors import InputError
from sigsim.inputs.options import Options
from sigsim.search.alignment import prepare_queries
from sigsim.search.options import ScoringOptions
from sigsim.search.plan import ITSELF, plan_search
from sigsim.table.skips import SkipLog
from sigsim.table.table import Table

# Dask's arrays and frames are imported by the methods that return them: a search needs neither.
if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd


class Signatures:
    """A lazy, partitioned, immutable table of signatures, with ids and metadata.

    Make one with `sigsim.read`, `from_frame`, `from_array` or `from_signal`.
    """

    def __init__(self, table: Table) -> None:
        self._table = table

    @property
    def width(self) -> int:
        """The number of features: 2**64 where they are hashed ids."""
        return self._table.space.width

    @property
    def columns(self) -> list[str]:
        """The names of the metadata columns."""
        return self._table.schema.names[1:]

    @property
    def features(self) -> list[str] | None:
        """The features' names, if they have any, in the order of `to_dask_array` and `weights`."""
        names = self._table.space.names
        return None if names is None else list(names)

    @property
    def device(self) -> str:
        """Where the signatures are scored: "cpu" or "gpu"."""
        return self._table.device.name

    @property
    def npartitions(self) -> int:
        return self._table.source.count

    def __len__(self) -> int:
        """The number of rows. Where it is not known, they are counted, once."""
        return self._table.rows

    def __repr__(self) -> str:
        rows = "uncounted" if self._table.source.known_lengths is None else f"{len(self):,}"
        place = f"{self.npartitions} partitions on the {self.device.upper()}"
        return f"<Signatures: {rows} rows, {self._table.space}; {place}; metadata {self.columns}>"

    def _repr_html_(self) -> str:
        from sigsim.table.facts import as_html

        return as_html(self._table)

    def where(self, expression: str) -> Signatures:
        """The rows whose id and metadata satisfy, say, "mw < 500 and source in ('a', 'b')"."""
        return Signatures(self._table.where(expression))

    def with_metadata(
        self,
        metadata: Any,
        *,
        on: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Signatures:
        """Add the columns of a frame, or of a CSV, TSV, xlsx or Parquet file. The order is kept.

        on: the metadata's key. It is matched to this table's column of that name, or else to its
            ids; rows without a match get nulls. If None, rows are paired by position.

        The other options are `read`'s.
        """
        from sigsim.inputs.metadata_files import read_metadata
        from sigsim.table.attach import attach

        options = Options(id=on, sheet=sheet, decimal=decimal, encoding=encoding)
        found = read_metadata(metadata, options, storage_options)
        return Signatures(attach(self._table, found, by_key=on is not None))

    def skipped(self) -> pd.DataFrame:
        """The rows that `on_error="skip"` leaves out: `id, place, reason`. All rows are checked."""
        if self._table.skips:
            len(self)
        return (self._table.skips or SkipLog()).frame()

    def write(
        self,
        path: str | os.PathLike[str],
        *,
        append: bool = False,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the table as a `.sigs` library, for `read`. A write that fails changes nothing.

        append: add the rows as a new batch, unless the library has them already.
        overwrite: replace the library.
        storage_options: for fsspec, where the path is on S3.
        """
        from sigsim.library.target import library_at
        from sigsim.library.writer import write_library

        folder = library_at(path, storage_options)
        write_library(self._table, folder, append=append, overwrite=overwrite)

    def normalize(self) -> Signatures:
        """Each row over its total. Queries against the result are normalized too."""
        return Signatures(self._table.normalize())

    def persist(self) -> Signatures:
        """Read and encode the table now, and keep it in the memory of the workers."""
        return Signatures(self._table.persist())

    def search(
        self,
        queries: Any,
        *,
        k: int | None = None,
        threshold: float | None = None,
        min_separation: int | None = None,
        metric: str = "ruzicka",
        alpha: float | None = None,
        beta: float | None = None,
        max_lag: int | None = None,
        absolute: bool = False,
        weights: Any = None,
        query_weights: Any = None,
        columns: str | Iterable[str] | None = None,
        query_columns: str | Iterable[str] | None = None,
        rows: bool = False,
        compute: bool = True,
    ) -> pd.DataFrame | dd.DataFrame:
        """The rows most similar to each query: `query_id, target_id, score, rank`, then `columns`.

        queries: a `Signatures`; anything that `from_array` takes, one vector included; or for a
            library of molecules, a SMILES or a list of them.
        k, threshold: keep the best k rows that score at least the threshold. With neither, k is
            10. Ties go to the earlier row.
        min_separation: among the windows of a record, drop a hit that starts fewer samples than
            this from a better one that is kept.
        metric: ruzicka (also tanimoto, minmax), jaccard, dice, tversky (with `alpha` and `beta`),
            containment, cosine, pearson, xcorr (with `max_lag`; it adds the column `lag`), or a
            name from `register_metric`.
        absolute: rank correlations, and hold them to the threshold, by size. They keep their sign.
        weights: a factor for each feature, on both sides. `query_weights` replaces them on the
            query's side.
        columns, query_columns: metadata to add, of the targets and of the queries.
        rows: add `query_row` and `target_row`, the row numbers of `score` and `to_dask_array`.
        compute: if False, return a lazy Dask or Dask-cuDF frame, which need not fit in memory.
        """
        options = ScoringOptions(metric, alpha, beta, weights, query_weights, max_lag, absolute)
        selection, given = options.selection(k, threshold), unwrapped(queries)
        plan = plan_search(
            self._table,
            given,
            selection,
            options,
            columns,
            query_columns,
            rows=rows,
            min_separation=min_separation,
        )
        return plan.frame() if compute else plan.lazy_frame()

    def neighbors(
        self,
        *,
        k: int | None = None,
        threshold: float | None = None,
        min_separation: int | None = None,
        metric: str = "ruzicka",
        alpha: float | None = None,
        beta: float | None = None,
        max_lag: int | None = None,
        absolute: bool = False,
        weights: Any = None,
        query_weights: Any = None,
        columns: str | Iterable[str] | None = None,
        query_columns: str | Iterable[str] | None = None,
        rows: bool = False,
        compute: bool = True,
    ) -> pd.DataFrame | dd.DataFrame:
        """`search` with every row as a query. A row is not its own hit, but its duplicates are."""
        return self.search(
            ITSELF,
            k=k,
            threshold=threshold,
            min_separation=min_separation,
            metric=metric,
            alpha=alpha,
            beta=beta,
            max_lag=max_lag,
            absolute=absolute,
            weights=weights,
            query_weights=query_weights,
            columns=columns,
            query_columns=query_columns,
            rows=rows,
            compute=compute,
        )

    def distances(
        self,
        *,
        metric: str = "ruzicka",
        alpha: float | None = None,
        beta: float | None = None,
        max_lag: int | None = None,
        absolute: bool = False,
        weights: Any = None,
        query_weights: Any = None,
    ) -> pd.DataFrame:
        """1 - score for every pair, labelled by id: a row for each query, a column for each target.

        The options are `search`'s, and `metric` may also be "braycurtis".
        """
        from sigsim.search.scores import distance_frame

        options = ScoringOptions(metric, alpha, beta, weights, query_weights, max_lag, absolute)
        return distance_frame(self._table, options)

    def score(
        self,
        queries: Any,
        *,
        metric: str = "ruzicka",
        alpha: float | None = None,
        beta: float | None = None,
        max_lag: int | None = None,
        absolute: bool = False,
        weights: Any = None,
        query_weights: Any = None,
    ) -> da.Array:
        """Every score, rows by queries, with blocks on the device. The options are `search`'s."""
        from sigsim.search.scores import score_array

        options = ScoringOptions(metric, alpha, beta, weights, query_weights, max_lag, absolute)
        return score_array(self._table, prepare_queries(self._table, unwrapped(queries), options))

    def join(
        self,
        values: Any,
        *,
        names: str | Iterable[str] | None = None,
        columns: str | Iterable[str] | None = None,
    ) -> dd.DataFrame:
        """A Dask or Dask-cuDF frame of the ids, the metadata and `values`, in the table's order.

        values: any array with a row for each row of the table, such as scores or labels.
        names: for its columns; by default score_0, score_1, ...
        columns: the metadata to keep; by default all.
        """
        from sigsim.table.join import join

        return join(self._table, values, names, columns)

    def to_dask_array(
        self, *, sparse: bool = False, dtype: np.typing.DTypeLike | None = None
    ) -> da.Array:
        """The signatures, a value a feature, as dense or `csr_matrix` blocks on the device."""
        from sigsim.table.arrays import signature_array

        return signature_array(self._table, sparse=sparse, dtype=dtype)

    def column(self, name: str) -> da.Array:
        """The id or a metadata column, with the row chunks of `to_dask_array` and `score`."""
        from sigsim.table.arrays import column_array

        return column_array(self._table, name)


def unwrapped(given: Any) -> Any:
    return given._table if isinstance(given, Signatures) else given


def table_of(given: Any, taker: str) -> Table:
    if not isinstance(given, Signatures):
        raise InputError(f"{taker} takes a Signatures, not {type(given).__name__}; see from_array")
    return given._table
