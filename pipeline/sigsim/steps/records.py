"""Tell when the library on a command line is a record, along which templates are to slide."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace

from sigsim.errors import InputError
from sigsim.inputs.files import File
from sigsim.inputs.formats import read_files
from sigsim.inputs.options import Options
from sigsim.inputs.readers.matrices import vector_length
from sigsim.runtime.devices import Device
from sigsim.steps.opening import Queries

log = logging.getLogger("sigsim")

SLID_METRICS = ("pearson", "xcorr")


def as_record(
    asked: SimpleNamespace,
    files: Sequence[File],
    options: Options,
    queries: tuple[Queries, Options] | None,
) -> Options:
    """With a step and a width, if the library is one vector that is longer than the templates."""
    if [file.suffix for file in files] != [".npy"] or options.kind not in (None, "dense"):
        return options
    length = vector_length(files[0])
    if not options.step and not (length and (asked.metric in SLID_METRICS or asked.min_separation)):
        return options
    width = options.width
    if width is None and queries and not isinstance(queries[0], str):
        width = read_files(queries[0], queries[1], Device()).space.width
        if width == 1:  # no template is one sample long
            raise InputError(
                "the templates must be rows, but the queries are one column; transpose them"
            )
    if not options.step and not (width and length and width < length):
        return options
    options = replace(options, width=width, step=options.step or 1)
    if width:
        windows = f"windows of {width:,} samples, step {options.step:,}"
        log.info("%s is a record: %s", files[0].name, windows)
    return options
