"""Decide which columns of a sheet hold the id and the signature, or say why that is unclear."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sigsim.errors import InputError, listed
from sigsim.inputs.columns import default_ids
from sigsim.inputs.molecules import smiles_column
from sigsim.inputs.options import Options
from sigsim.inputs.text.cells import CODE, Cell
from sigsim.inputs.text.header import ID_NAME, LABEL_NAME
from sigsim.inputs.text.sheet import Sheet
from sigsim.table.space import loose

LEAST_SERIES = 3  # columns such as f1, f2, f3, or rows numbered 1, 2, 3
# Columns that describe the features of a transposed table.
LINEAGE_NAME = re.compile(r"taxon(omy)?|(consensus ?)?lineage", re.IGNORECASE)
ANNOTATION_NAME = re.compile(f"{LABEL_NAME.pattern}|confidence|start|end|length", re.IGNORECASE)


def id_column(sheet: Sheet, options: Options) -> int | None:
    """One that is named, or whose name or form marks it."""
    if options.id is not None:
        return sheet.find([options.id])[0]
    labels = sheet.labels
    for name in map(loose, default_ids(options)):
        if found := [place for place, label in labels.items() if loose(label) == name]:
            return found[0]
    marked = (place for place, label in labels.items() if ID_NAME.fullmatch(label))
    return next(marked, sheet.header.row_names)


def smiles_place(sheet: Sheet, options: Options) -> int:
    return sheet.find([options.smiles or str(smiles_column(sheet.labels.values(), sheet.name))])[0]


def numeric_columns(sheet: Sheet) -> np.ndarray:
    """Whether each is. A few words among numbers are mistakes, to be named later."""
    kinds, numbers, texts = sheet.profile
    return (texts <= numbers) & (kinds & int(CODE) == 0)


def signature_columns(
    sheet: Sheet, id: int | None, options: Options
) -> tuple[list[int], int | None]:
    """And the id, since a first column of text is that, unless the signature is named."""
    if options.signature:
        places = sheet.find(options.signature)
        if id in places:
            raise InputError(f"column {sheet.labels[id]!r} cannot be both the id and a feature")
        if len(places) == 1 and sheet.profile.kinds_in(places) & CODE:
            fault = "holds strings of digits, not numbers; give each feature a column, or use FPS"
            raise InputError(f"{sheet.name}: column {options.signature[0]!r} {fault}")
        return places, id
    labels, numeric = sheet.labels, numeric_columns(sheet)
    left = [place for place in labels if place not in (id, sheet.header.row_names)]
    features: set[str] = set()
    if (library := options.library) and library.space.names:
        features = set(map(loose, library.space.names))
        metadata = set(map(loose, library.schema.names)) - features
        left = [place for place in left if loose(labels[place]) not in metadata]
    new = [place for place in left if not features or loose(labels[place]) not in features]
    texts = {place for place in new if not numeric[place]}
    numbers = [place for place in left if place not in texts]
    unknown = [place for place in new if place not in texts]
    spoiled = _spoiled_feature(sheet, unknown, texts, id)
    if id is None and texts and numbers:
        first = min(texts)
        if first == min(labels) or (len(texts) == 1 and LABEL_NAME.fullmatch(labels[first])):
            texts.remove(id := first)
    if not numbers or (doubt := spoiled or _doubt(sheet, unknown, bool(texts), id)):
        raise _unclear(sheet, numbers, sorted(texts), doubt if numbers else "none holds numbers")
    return numbers, id


def transposed_columns(sheet: Sheet, options: Options) -> tuple[int | None, list[int]]:
    """The column that names the features, and those that are signatures."""
    labels, header, has_numbers = sheet.labels, sheet.header, sheet.profile.numbers > 0
    names = id_column(sheet, options)
    guessed = names in (None, header.row_names) and options.id is None
    if names is None and (header.named or not numeric_columns(sheet)[0]):
        names = min(labels)
    others = [place for place in labels if place not in (names, header.row_names)]
    numbers = [place for place in others if has_numbers[place]]
    texts = [p for p in others if not has_numbers[p] and not LINEAGE_NAME.fullmatch(labels[p])]
    if guessed and texts and names is not None and not sheet.profile.texts[names]:
        choices = listed(labels[place] for place in (names, *texts))
        raise InputError(f"{sheet.name}: which of {choices} names the features? Set id to that")
    if options.signature:
        return names, sheet.find(options.signature)
    odd = [labels[p] for p in numbers if ANNOTATION_NAME.fullmatch(labels[p]) and not header.biom]
    if odd or not numbers:
        doubt = f"{listed(odd, 3)} may not be one" if odd else "none holds numbers"
        raise _unclear(sheet, numbers, texts, doubt)
    if texts:
        left_out = listed(labels[place] for place in texts)
        warnings.warn(f"{sheet.name}: left out {left_out}, with no numbers", stacklevel=1)
    return names, numbers


def _spoiled_feature(
    sheet: Sheet, numbers: list[int], texts: set[int], id: int | None
) -> str | None:
    """Cells such as n.d. or 07 make text of f2, which must not drop out of f1, f2, f3 unsaid."""
    labels = sheet.labels
    series = {_stem(labels[place]): labels[place] for place in numbers if sheet.header.named}
    for place in sorted(texts):
        # As in V1, V2, V3, which R calls the columns of any table.
        is_id = id is None and place == min(labels) and not sheet.profile.numbers[place]
        if not is_id and (like := series.get(_stem(labels[place]))):
            return f"{labels[place]!r} is named like {like!r}, but does not hold plain numbers"
    return None


def _stem(name: str) -> str:
    return re.sub(r"[0-9]+$", "0", name)


def _doubt(sheet: Sheet, places: list[int], has_text: bool, id: int | None) -> str | None:
    """Why these columns of numbers may not all be features."""
    header, labels = sheet.header, sheet.labels
    if not places:
        return None
    if unnamed := [labels[place] for place in places if not header.names[place]]:
        return f"{unnamed[0]} has no name"
    names = [labels[place] for place in places] if header.named else []
    flags = [
        labels[place] for place in np.array(places)[sheet.profile.kinds[places] == Cell.BOOLEAN]
    ]
    odd = [name for name in names if LABEL_NAME.fullmatch(name)]
    if odd := odd or flags * (len(flags) < len(places)):
        return f"{listed(odd, 3)} may not be a feature"
    stems = [_stem(name) for name in names]
    stem, count = Counter(stems).most_common(1)[0] if stems else ("", 0)
    in_series = count >= LEAST_SERIES and 2 * count > len(names)
    unnumbered = [name for name in names if not name[-1].isdigit()]
    if in_series and unnumbered:
        return f"{listed(unnumbered, 3)} is not numbered as {names[stems.index(stem)]!r} is"
    if has_text and not (in_series and count == len(names)):
        return "beside text, some of the numbers may be metadata too"
    counted = [row[places[0]].strip() for row in sheet.sample if len(row) > places[0]]
    runs = ([str(first + n) for n in range(len(counted))] for first in (0, 1))
    if id is None and header.named and not in_series and len(counted) >= LEAST_SERIES:
        return f"{names[0]!r} seems to number the rows" if counted in runs else None
    return None


def _unclear(
    sheet: Sheet, numbers: Sequence[int], texts: Sequence[int], doubt: str | None
) -> InputError:
    labels = sheet.labels
    advice = "set smiles to a column of SMILES, or check the separator and the header"
    if numbers:
        span = f"{labels[numbers[0]]}:{labels[numbers[-1]]}"
        advice = (
            f"set signature to a list of them, or to a range such as {span!r}; and id to the ids"
        )
    return InputError(
        f"{sheet.name}: it is unclear which columns are the signature, as {doubt}. Columns of "
        f"numbers: {listed(labels[place] for place in numbers)}. Columns of text: "
        f"{listed(labels[place] for place in texts)}. To go on, {advice}"
    )
