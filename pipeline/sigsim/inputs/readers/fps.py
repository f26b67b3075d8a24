"""chemfp's FPS: fingerprints of bits, in hex."""

import binascii
import re
from functools import partial

import numpy as np
import pyarrow as pa

from sigsim.errors import NoRowsError
from sigsim.inputs.files import File
from sigsim.inputs.fingerprints import with_standard_type
from sigsim.inputs.limits import require_width
from sigsim.inputs.options import Options
from sigsim.inputs.pieces import DEFAULT_ID, Contents
from sigsim.inputs.readers.chemfp import Syntax, read_opening, record_pieces
from sigsim.inputs.text.encoding import Text, with_text
from sigsim.table.space import FeatureSpace, Form


def read_fps(file: File, options: Options) -> Contents:
    return with_text(file, options.encoding, partial(_contents, options))


def _contents(options: Options, text: Text) -> Contents:
    opening, name = read_opening(text, "FPS1"), text.file.name
    if (width := opening.width(options)) is None:
        if not opening.first_record:
            raise NoRowsError(f"{name} has no fingerprints and no #num_bits line")
        width = 8 * max(1, len(opening.first_record.partition(b"\t")[0]) // 2)
    require_width(width, name)
    digits = 2 * -(-width // 8)
    fault, decode = partial(_fault, digits), partial(_decode, digits)
    syntax = Syntax("[0-9a-fA-F]*", fault, decode, "0" * digits, digits)
    schema, pieces = record_pieces(opening, syntax, options)
    space = with_standard_type(FeatureSpace(width, fingerprint=opening.settings.get("type")))
    return Contents(name, space, np.dtype(np.uint8), Form.BITS, schema, DEFAULT_ID, pieces, True)


def _decode(digits: int, fields: pa.Array) -> np.ndarray:
    if not len(fields):
        return np.empty((0, digits // 2), np.uint8)
    rows = fields.cast(pa.binary(digits))
    hexadecimal = rows.buffers()[1].slice(rows.offset * digits, len(rows) * digits)
    return np.frombuffer(binascii.unhexlify(hexadecimal), np.uint8).reshape(len(rows), -1)


def _fault(digits: int, field: str) -> str:
    if stray := re.search(r"[^0-9a-fA-F]", field):
        return f"expected hex digits and then a tab, but found {stray[0]!r}"
    return f"the fingerprint has {len(field)} hex digits, but its width needs {digits}"
