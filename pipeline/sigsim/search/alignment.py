"""Check that queries, in whatever form, fit the library's feature space, and bring them into it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection

from sigsim.errors import InputError, listed
from sigsim.inputs.arrays import IDS_HINT, array_contents, as_matrix, is_sparse
from sigsim.inputs.assembly import assemble
from sigsim.inputs.frames import frame_contents
from sigsim.inputs.hashed import is_keyed
from sigsim.inputs.options import Options
from sigsim.inputs.recipes import Recipes
from sigsim.runtime.devices import Device
from sigsim.search.options import ScoringOptions
from sigsim.search.queries import GivenQueries, Queries, TableQueries
from sigsim.search.scales import Scales
from sigsim.table.metadata import column_names, is_cudf, stack
from sigsim.table.space import SpaceUnion
from sigsim.table.table import Library, Table
from sigsim_kernels.arrays import first_true
from sigsim_kernels.blocks import UNFOLDED_WIDTH, Block
from sigsim_kernels.encode import concatenate, encode, encode_packed
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.features import rearranged
from sigsim_kernels.metrics import Scoring

NAME = "the queries"


def prepare_queries(
    library: Table,
    given: Any,
    options: ScoringOptions,
    columns: str | Iterable[str] | None = None,
) -> Queries:
    """`given` is a `Table`, SMILES, or what `from_array` takes. `columns` are its metadata."""
    plain, wanted = options.unweighted(), column_names(columns)
    if not wanted and (block := _plain_block(library, given, plain)):
        scoring = options.weighted(library.space, library.space)
        return GivenQueries(scoring, block, pa.table([pa.array(np.arange(block.rows))], ["id"]))
    table = table_like(library.as_library(), given)
    union = SpaceUnion(library.space, library.name)
    places = union.add(table.space, table.name, _width_hint(library, table))
    if plain.metric.lagged and {table.space.width, union.space.width} != {library.space.width}:
        unequal = (
            f"those of {table.name} ({table.space}) and {library.name} ({library.space}) differ"
        )
        raise InputError(f"the metric xcorr needs the same samples on both sides, but {unequal}")
    space, wanted = union.space, table.checked_columns(wanted)
    scoring = options.weighted(library.space, space)
    queries: Queries
    align = None if places is None else partial(rearranged, places=places, width=space.width)
    if isinstance(given, Table) or is_dask_collection(given):
        table = table.normalize() if library.normalized else table
        queries = TableQueries(scoring, table, wanted, align)
    else:
        block, ids = _made_here(library, table, scoring)
        queries = GivenQueries(scoring, align(block) if align else block, ids)
    queries.scales = Scales.between(library.space, table.space, library.normalized)
    return queries


def accepted_rows(table: Any, options: ScoringOptions) -> Any:
    """Under on_error="skip", a table without the rows that the metric refuses."""
    skips = isinstance(table, Table) and table.skips and options.unweighted().metric.min_based
    return table.without_negatives() if skips else table


def molecule_queries(
    library: Library, smiles: Sequence[str], options: Options, name: str = NAME
) -> Table:
    """Each is its own id."""
    options = replace(options, smiles="smiles", id="smiles", library=library)
    frame = pd.DataFrame({"smiles": list(smiles)})
    return assemble([frame_contents(frame, options, name)], options, Device())


def _made_here(library: Table, table: Table, scoring: Scoring) -> tuple[Block, pa.Table]:
    assert isinstance(table.source, Recipes)
    parts = table.source.made_here()
    parts = [part.normalized() for part in parts] if library.normalized else parts
    block = concatenate([part.block_for(scoring) for part in parts])
    return block, stack([part.metadata for part in parts])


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


def _array_options(library: Table | Library, matrix: Any) -> Options:
    width = library.space.width
    if library.declared_packed and matrix.shape[1] != width and matrix.dtype.kind in "iu":
        return Options(kind="packed", width=width)
    return Options()


def table_like(library: Library, given: Any, name: str = NAME) -> Table:
    """A table with the library's settings where it has none. Any other input goes to the CPU."""
    if isinstance(given, Table):
        return given.fingerprinted_like(library)
    options = Options()
    if smiles := _smiles(given, library):
        return molecule_queries(library, smiles, options, name)
    if is_keyed(given) or (library.space.hashed and _could_be_ids(given)):
        if library.space.names:
            raise InputError(f"{library.name} has named features, so {name} cannot be feature ids")
        options = Options(kind="hashed", width=library.space.width)
    elif library.declared_packed:
        options = _array_options(library, as_matrix(given, name)[0])
    table = assemble([array_contents(given, options, name)], options, Device())
    _refuse_metadata(table, library)
    if table.space.hashed and not (
        is_keyed(given) or is_sparse(given) or is_dask_collection(given)
    ):
        _refuse_count_vectors(table, library)
    return table


def _smiles(given: Any, library: Library) -> Sequence[str]:
    given = given.to_pandas() if is_cudf(given) and given.ndim == 1 else given
    if isinstance(given, str):
        return [given] if library.space.fingerprint else []
    listing = isinstance(given, list | tuple | pd.Series | np.ndarray) and np.iterable(given)
    return list(given) if listing and isinstance(next(iter(given), None), str) else []


def _could_be_ids(given: Any) -> bool:
    if is_sparse(given._meta if is_dask_collection(given) else given):
        return given.shape[-1] >= UNFOLDED_WIDTH
    return not is_dask_collection(given) and not hasattr(given, "columns")


def _refuse_count_vectors(table: Table, library: Library) -> None:
    """Read as feature ids, a vector of counts would give wrong hits. Its zeros give it away."""
    assert isinstance(table.source, Recipes)
    for part in table.source.made_here():
        matrix = part.block.to_csr()
        if (entry := first_true((matrix.columns == 0) & (matrix.values > 1))) is not None:
            raise InputError(
                f"{part.origin.describe(matrix.row_of(entry))}: it repeats 0, as counts by "
                f"column do, but {library.name} has {library.space}; give a dict of counts by id"
            )


def _width_hint(library: Table, queries: Table) -> str:
    """In case the widths differ."""
    spare_bits = 8 * queries.dtype.itemsize * queries.space.width - library.space.width
    if queries.molecules:
        return ""
    if queries.dtype.kind == "u" and 0 <= spare_bits < 64:
        return "; if they are packed bits, set their kind to 'packed'"
    could_be_ids = queries.name == NAME and queries.dtype.kind in "iu" and not library.space.names
    return f"; {IDS_HINT}" if could_be_ids else ""


def _refuse_metadata(table: Table, library: Library) -> None:
    """Every column of a bare frame is a feature, which is not meant for these."""
    metadata = set(library.schema.names).difference(library.space.names or library.schema.names)
    if mistaken := [name for name in table.space.names or () if name in metadata]:
        remedy = "drop them, or use sigsim.from_frame with signature="
        raise InputError(
            f"the columns of {table.name} include the library's metadata {listed(mistaken)}; "
            f"{remedy}"
        )
