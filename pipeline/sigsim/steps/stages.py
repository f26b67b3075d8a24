"""`cluster`, `embed` and `pick`"""

import logging
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

import sigsim
from sigsim.errors import InputError, checked_count
from sigsim.ml.clusters import check_clustering, cluster, require_clustering_backend
from sigsim.ml.diversity import pick_diverse
from sigsim.ml.maps import embed, map_options, require_map_backend
from sigsim.ml.stages import checked_seed, require_rows, scoring_options
from sigsim.search.alignment import accepted_rows
from sigsim.signatures import Signatures
from sigsim.steps import opening
from sigsim.steps.finding import Pending
from sigsim.steps.output import TABLES
from sigsim.steps.publishing import replacing
from sigsim.steps.step import Step
from sigsim.table.metadata import free_name
from sigsim.table.table import Table
from sigsim_kernels.arrays import to_host

log = logging.getLogger("sigsim")

COUNTS_OF_ROWS = {"n", "n_clusters", "n_components", "min_cluster_size"}
PICTURES = (".png", ".svg", ".pdf")


class _Stage(Step):
    OWN: tuple[str, ...]  # its options, named as its function's keywords are

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        given = opening.scoring_options(asked, weighted=False)._asdict()
        self._unweighted = scoring_options(given.pop("metric"), given)
        self._own = {name: getattr(asked, name) for name in self.OWN}
        checked_seed(asked.seed)
        self._add_output("output", TABLES)

    def rehearse(self) -> None:
        table = self._open()
        scoring = opening.scoring_options(self.asked)._replace(metric=self._unweighted.metric)
        scoring.weighted(table.space, table.space)
        if table.source.known_lengths is not None and not self.find.awaited:
            for name in self._own.keys() & COUNTS_OF_ROWS:
                require_rows(table, self._own[name] or 0, f"{name} = {self._own[name]}")

    def _run(self, checkpoints: Path | None) -> None:
        settings = opening.scoring_options(self.asked)._asdict() | {"seed": self.asked.seed}
        table = self._open()
        table = table.for_many_passes(table.schema.names)  # read once, if there is room
        self._require_few_skipped()
        self._compute(table, settings | self._own)

    def _compute(self, table: Table, settings: dict[str, Any]) -> None:
        raise NotImplementedError

    def _open(self) -> Table:
        table = self._opened("library", opening.open_library(self.files, self.options, self.asked))
        table.checked_columns(opening.comma_list(self.asked.columns))
        return accepted_rows(table, self._unweighted)

    def _write_results(self, table: Table, results: dict[str, Any], order: Any = None) -> None:
        """The id, the results and the metadata. `order` gives the table's row for each result."""
        results = {f"{self.asked.prefix}{name}": values for name, values in results.items()}
        metadata = table.metadata([table.id_column, *opening.comma_list(self.asked.columns)])
        metadata = metadata if order is None else metadata.take(order)
        names, taken = metadata.column_names, {*results, *metadata.column_names}
        names = [free_name(name, "source", taken) if name in results else name for name in names]
        first, *rest = zip(names, metadata.columns, strict=True)
        self._write(iter([pa.table(dict([first, *results.items(), *rest]))]))


class Clustering(_Stage):
    OWN = ("threshold", "min_samples", "min_cluster_size", "n_clusters", "on", "landmarks")

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        check_clustering(asked.method, self._unweighted, **self._own)

    def _open(self) -> Table:
        require_clustering_backend(table := super()._open(), self.asked.method, self.asked.on)
        return table

    def _compute(self, table: Table, settings: dict[str, Any]) -> None:
        centred = self.asked.method in ("butina", "components")
        found = cluster(Signatures(table), self.asked.method, return_centers=centred, **settings)
        labels, *centres = map(to_host, found if centred else [found])
        marks = {"center": np.isin(np.arange(len(labels)), centres[0])} if centred else {}
        self._write_results(table, {"cluster": labels, **marks})
        clusters, noise = int(labels.max(initial=-1)) + 1, int((labels < 0).sum())
        self.figures["clusters"] = clusters
        rest = f", and {noise:,} of noise" if noise else ""
        log.info(f"{len(labels) - noise:,} rows in {clusters:,} clusters{rest}")


class Embedding(_Stage):
    OWN = ("method", "n_components", "k", "min_dist", "perplexity")

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        map_options(**self._own)
        if asked.color is not None and asked.plot is None:
            raise InputError("--color goes with --plot FILE")
        if asked.plot and asked.n_components < 2:
            raise InputError("--plot needs at least two coordinates")
        self._draw = asked.plot and sigsim.plot.embedding  # fails now if Matplotlib is missing
        self._add_output("plot", PICTURES)

    def _open(self) -> Table:
        require_map_backend(table := super()._open(), self.asked.method)
        table.checked_columns(self.asked.color)
        return table

    def _compute(self, table: Table, settings: dict[str, Any]) -> None:
        points, method = to_host(embed(Signatures(table), **settings)), self.asked.method
        self._write_results(table, {f"{method}_{n}": axis for n, axis in enumerate(points.T, 1)})
        if plot := self.outputs.get("plot"):
            with replacing(plot) as stream:
                figure = self._draw(Signatures(table), points, color=self.asked.color)
                figure.savefig(stream, format=plot.suffix[1:], dpi=150)


class Picking(_Stage):
    OWN = ("n",)

    def __init__(self, asked: SimpleNamespace, pending: Pending = ()) -> None:
        super().__init__(asked, pending)
        checked_count("n", asked.n)

    def _compute(self, table: Table, settings: dict[str, Any]) -> None:
        picks = to_host(pick_diverse(Signatures(table), **settings))
        order = np.argsort(np.argsort(picks))
        self._write_results(table.take(np.sort(picks)), {"pick": np.arange(len(picks))}, order)
