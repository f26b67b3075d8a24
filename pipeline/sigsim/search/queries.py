"""Bring the queries to this process as one block, in the library's feature space."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError, listed
from sigsim.inputs.arrays import array_contents, as_matrix
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Recipes, assemble
from sigsim.runtime.devices import Device
from sigsim.search.options import ScoringOptions
from sigsim.table.group import Group
from sigsim.table.metadata import stack
from sigsim.table.sources import Needs
from sigsim.table.space import FeatureSpace
from sigsim.table.table import Table
from sigsim_kernels.blocks import Block
from sigsim_kernels.encode import concatenate, encode, encode_packed
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.metrics import Scoring

NAME = "the queries"


class Queries(NamedTuple):
    block: Block
    ids: pa.ChunkedArray
    scoring: Scoring

    def sliced(self, start: int, stop: int) -> "Queries":
        return self._replace(
            block=self.block.take(np.arange(start, stop)), ids=self.ids[start:stop]
        )


class _Collected(NamedTuple):
    number: int
    block: Block
    ids: pa.Table


def prepare_queries(library: Table, given: Any, options: ScoringOptions) -> Queries:
    """`given` is a `Table`, or anything that `from_array` takes."""
    plain = options.unweighted()
    if block := _plain_block(library, given, plain):
        ids = pa.chunked_array([pa.array(np.arange(block.rows))])
        return Queries(block, ids, options.weighted(library.space, library.space))
    collect = partial(_collect, plain)
    table = given if isinstance(given, Table) else _array_table(library, given)
    union = _union_space(library, table)
    if table is not given and union.names:
        _refuse_metadata(union.names[library.space.width :], library)
    scoring = options.weighted(library.space, union)
    if table is given or is_dask_collection(given):
        parts = table.source.reduce("queries", collect, _in_order, Needs())
    else:
        assert isinstance(table.source, Recipes)
        parts = collect(Group(table.source.made_here()))
    block = concatenate([part.block for part in parts])
    if table.space.names and union.names and table.space.names != union.names:
        block = _rearranged(block, table.space.names, union.names)
    return Queries(block, stack([part.ids for part in parts])[0], scoring)


def _plain_block(library: Table, given: Any, scoring: Scoring) -> Block | None:
    """A shortcut for a faultless NumPy array, since a table would add a tenth to a fast search.

    Anything else gives None, and takes the route that words the errors.
    """
    if type(given) is not np.ndarray or given.ndim not in (1, 2) or not given.dtype.isnative:
        return None
    matrix = np.atleast_2d(given)
    options = _array_options(library, matrix)
    packed = options.kind == "packed"
    width = options.width_of(matrix.shape[1], matrix.dtype, NAME, packed=packed)
    if width != library.space.width:
        return None
    try:
        block = encode_packed(matrix, width) if packed else encode(matrix)
    except BadRowError:
        return None
    return None if scoring.metric.min_based and block.span.lowest < 0 else block


def _array_options(library: Table, matrix: Any) -> Options:
    width = library.space.width
    if library.declared_packed and matrix.shape[1] != width and matrix.dtype.kind in "iu":
        return Options(kind="packed", width=width)
    return Options()


def _array_table(library: Table, given: Any) -> Table:
    options = Options()
    if library.declared_packed:
        options = _array_options(library, as_matrix(given, NAME)[0])
    return assemble([array_contents(given, options, NAME)], Device(), declared_packed=False)


def _union_space(library: Table, queries: Table) -> FeatureSpace:
    ours, theirs = library.space, queries.space
    named = ours.names and theirs.names
    known = set(ours.names or ())
    extra = tuple(name for name in theirs.names or () if named and name not in known)
    aligned = len(extra) < theirs.width if named else ours.width == theirs.width
    if not aligned or not ours.same_fingerprint(theirs):
        could_be_packed = queries.dtype.kind == "u" and (
            0 <= 8 * queries.dtype.itemsize * theirs.width - ours.width < 64
        )
        hint = "; if they are packed bits, set their kind to 'packed'"
        raise InputError(
            f"{queries.name}, row 0: the signatures ({theirs}) do not match those of "
            f"{library.name} ({ours}){hint if could_be_packed and not aligned else ''}"
        )
    return FeatureSpace(ours.width + len(extra), ours.names and ours.names + extra)


def _refuse_metadata(extra: Sequence[str], library: Table) -> None:
    """Every column of a bare frame is a feature, which is not meant for these."""
    if mistaken := [name for name in extra if name in library.schema.names]:
        remedy = "drop them, or pass sigsim.from_frame(queries, signature=...)"
        raise InputError(f"{NAME} include the library's metadata {listed(mistaken)}; {remedy}")


def _rearranged(block: Block, names: Sequence[str], union: Sequence[str]) -> Block:
    places = {name: place for place, name in enumerate(union)}
    values = block.to_dense()
    wide = np.zeros((block.rows, len(union)), values.dtype)
    wide[:, [places[name] for name in names]] = values
    return encode(wide)


def _collect(scoring: Scoring, group: Group) -> list[_Collected]:
    return [
        _Collected(part.number, part.block_for(scoring).moved(gpu=False), part.metadata.select([0]))
        for part in group.parts
    ]


def _in_order(groups: Sequence[list[_Collected]]) -> list[_Collected]:
    return sorted(chain.from_iterable(groups), key=lambda part: part.number)
