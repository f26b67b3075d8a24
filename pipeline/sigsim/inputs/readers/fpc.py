"""chemfp's FPC: fingerprints of counts, as `index` or `index:count` with commas between, or `*`."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sigsim.errors import NoRowsError, shortened
from sigsim.inputs.files import File
from sigsim.inputs.fingerprints import Fingerprint
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents
from sigsim.inputs.readers.chemfp import Syntax, read_opening, record_pieces
from sigsim.inputs.text.encoding import Text, with_text
from sigsim.table.space import FeatureSpace, Form
from sigsim_kernels.arrays import run_of, running_starts
from sigsim_kernels.blocks import HASHED_WIDTH, UNFOLDED_WIDTH, Csr
from sigsim_kernels.errors import BadRowError
from sigsim_kernels.hashed import hashed_rows

ENTRY = r"[0-9]{1,20}(:[0-9]{1,18})?"
NONE = "*"


def read_fpc(file: File, options: Options) -> Contents:
    return with_text(file, options.encoding, partial(_contents, options))


def _contents(options: Options, text: Text) -> Contents:
    opening = read_opening(text, "FPC1")
    if not opening.first_record and not any(opening.settings):
        raise NoRowsError(f"{text.file.name} is empty")
    bound = min(opening.width(options) or HASHED_WIDTH, HASHED_WIDTH)
    width = HASHED_WIDTH if bound >= UNFOLDED_WIDTH else bound
    syntax = Syntax(rf"\*|{ENTRY}(,{ENTRY})*", _fault, partial(_decode, width), NONE)
    schema, pieces = record_pieces(opening, syntax, options)
    space = FeatureSpace(width, fingerprint=opening.settings.get("type"))
    if known := Fingerprint.of(space, counts=True):
        space = known.space
    dtype = np.dtype(np.int64)
    return Contents(text.file.name, space, dtype, Form.SPARSE, schema, DEFAULT_ID, pieces)


def _decode(width: int, fields: pa.Array) -> Csr:
    filled = np.asarray(pc.not_equal(fields, NONE))
    rows, lengths = pc.split_pattern(fields.filter(filled), ","), np.zeros(len(fields), np.int64)
    lengths[filled] = np.asarray(rows.value_lengths())
    starts, pairs = running_starts(lengths), pc.split_pattern(rows.flatten(), ":")
    counts = pc.list_slice(pairs, 1, 2, return_fixed_size_list=True).flatten().cast(pa.int64())
    ids = pc.list_element(pairs, 0)
    try:
        columns = np.asarray(ids.cast(pa.uint64()))
    except pa.ArrowInvalid:
        entry = next(n for n, each in enumerate(ids.to_pylist()) if int(each) >= HASHED_WIDTH)
        reason = f"the index {ids[entry]} does not fit in 64 bits"
        raise BadRowError(run_of(starts, entry), reason) from None
    return hashed_rows(columns, np.asarray(counts.fill_null(1)), starts, width)


def _fault(field: str) -> str:
    entry = next(each for each in field.split(",") if not re.fullmatch(ENTRY, each))
    return f"expected index or index:count, or * alone, but found {shortened(entry)}"
