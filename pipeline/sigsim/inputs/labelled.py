"""A sparse matrix with named rows and features, as BIOM files and transposed tables give it."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from sigsim.errors import InputError
from sigsim.inputs.arrays import array_contents
from sigsim.inputs.limits import require_width
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import Contents
from sigsim.table.space import FeatureSpace
from sigsim_kernels.errors import BadRowError


def labelled_contents(
    name: str,
    matrix: Any,
    ids: Sequence[str] | None,
    features: Sequence[str] | None,
    metadata: Mapping[str, Any],
    options: Options,
    faults: Sequence[BadRowError] = (),
) -> Contents:
    require_width(matrix.shape[1], name)
    seen: set[str] = set()
    for feature in features or ():
        if feature in seen:
            raise InputError(f"{name} has the feature {feature!r} more than once")
        seen.add(feature)
    labels = None if ids is None else pa.array(ids, pa.large_string())
    contents = array_contents(matrix, options, name, ids=labels, metadata=metadata, faults=faults)
    names = None if features is None else tuple(features)
    return contents._replace(space=FeatureSpace(contents.space.width, names))
