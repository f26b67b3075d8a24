"""Check that queries, in whatever form, fit the library's feature space, and bring them into it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError, listed
from sigsim.inputs.arrays import IDS_HINT, array_contents, as_matrix, is_sparse
from sigsim.inputs.hashed import is_keyed
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Recipes, assemble
from sigsim.runtime.devices import Device
from sigsim.search.options import ScoringOptions
from sigsim.search.queries import GivenQueries, Queries, TableQueries
from sigsim.table.metadata import column_names, stack
from sigsim.table.partition import Partition
from sigsim.table.space import FeatureSpace
from sigsim.table.table import Table
from sigsim_kernels.arrays import first_true
from sigsim_kernels.blocks import Block
from sigsim_kernels.encode import concatenate, encode, encode_packed
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.metrics import Scoring

NAME = "the queries"
UNFOLDED_WIDTH = 2**31 - 1  # the columns of a sparse matrix this wide can only be hashed ids


def prepare_queries(
    library: Table,
    given: Any,
    options: ScoringOptions,
    columns: str | Iterable[str] | None = None,
) -> Queries:
    """`given` is a `Table`, or anything that `from_array` takes. `columns` are its metadata."""
    plain, wanted = options.unweighted(), column_names(columns)
    if not wanted and (block := _plain_block(library, given, plain)):
        scoring = options.weighted(library.space, library.space)
        return GivenQueries(scoring, block, pa.table([pa.array(np.arange(block.rows))], ["id"]))
    table = given if isinstance(given, Table) else _array_table(library, given)
    union, wanted = _union_space(library, table), table.checked_columns(wanted)
    if table is not given and union.names:
        _refuse_metadata(union.names[library.space.width :], library)
    scoring, align = options.weighted(library.space, union), None
    if table.space.names and union.names and table.space.names != union.names:
        align = partial(_rearranged, table.space.names, union.names)
    if table is given or is_dask_collection(given):
        table = table.normalize() if library.normalized else table
        return TableQueries(scoring, table, wanted, align)
    assert isinstance(table.source, Recipes)
    parts = table.source.made_here()
    if table.space.hashed and not is_keyed(given) and not is_sparse(given):
        _refuse_count_vectors(parts, library)
    parts = [part.normalized() for part in parts] if library.normalized else parts
    block = concatenate([part.block_for(scoring) for part in parts])
    ids = stack([part.metadata for part in parts])
    return GivenQueries(scoring, align(block) if align else block, ids)


def _plain_block(library: Table, given: Any, scoring: Scoring) -> Block | None:
    """A shortcut for a faultless NumPy array, since a table would add a tenth to a fast search.

    Anything else gives None, and takes the route that words the errors.
    """
    if type(given) is not np.ndarray or given.ndim not in (1, 2) or not given.dtype.isnative:
        return None
    if library.normalized or library.space.hashed:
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
    if is_keyed(given) or (library.space.hashed and _could_be_ids(given)):
        if library.space.names:
            raise InputError(f"{library.name} has named features, so {NAME} cannot be feature ids")
        options = Options(kind="hashed", width=library.space.width)
    elif library.declared_packed:
        options = _array_options(library, as_matrix(given, NAME)[0])
    return assemble([array_contents(given, options, NAME)], Device(), declared_packed=False)


def _could_be_ids(given: Any) -> bool:
    if is_sparse(given._meta if is_dask_collection(given) else given):
        return given.shape[-1] >= UNFOLDED_WIDTH
    return not is_dask_collection(given) and not hasattr(given, "columns")


def _refuse_count_vectors(parts: Sequence[Partition], library: Table) -> None:
    """Read as feature ids, a vector of counts would give wrong hits. Its zeros give it away."""
    for part in parts:
        matrix = part.block.to_csr()
        if (entry := first_true((matrix.columns == 0) & (matrix.values > 1))) is not None:
            raise InputError(
                f"{part.origin.describe(matrix.row_of(entry))}: it repeats 0, as counts by "
                f"column do, but {library.name} has {library.space}; give a dict of counts by id"
            )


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
        hint = ""
        if not aligned and could_be_packed:
            hint = "; if they are packed bits, set their kind to 'packed'"
        elif not aligned and queries.name == NAME and queries.dtype.kind in "iu" and not ours.names:
            hint = f"; {IDS_HINT}"
        raise InputError(
            f"{queries.name}, row 0: the signatures ({theirs}) do not match those of "
            f"{library.name} ({ours}){hint}"
        )
    return FeatureSpace(ours.width + len(extra), ours.names and ours.names + extra)


def _refuse_metadata(extra: Sequence[str], library: Table) -> None:
    """Every column of a bare frame is a feature, which is not meant for these."""
    if mistaken := [name for name in extra if name in library.schema.names]:
        remedy = "drop them, or pass sigsim.from_frame(queries, signature=...)"
        raise InputError(f"{NAME} include the library's metadata {listed(mistaken)}; {remedy}")


def _rearranged(names: Sequence[str], union: Sequence[str], block: Block) -> Block:
    places = {name: place for place, name in enumerate(union)}
    values = block.to_dense()
    wide = np.zeros((block.rows, len(union)), values.dtype)
    wide[:, [places[name] for name in names]] = values
    return encode(wide)
