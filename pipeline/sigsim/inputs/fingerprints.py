"""Which fingerprint to make of a molecule, and how a feature space records it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from sigsim.errors import InputError
from sigsim.inputs.limits import require_width
from sigsim.table.space import FeatureSpace
from sigsim_kernels.blocks import HASHED_WIDTH

if TYPE_CHECKING:
    from sigsim.inputs.options import Options

# The types are stored in libraries, so they never change.
TYPES = {
    "morgan": "RDKit-Morgan",
    "morgan-counts": "RDKit-MorganCounts",
    "morgan-unfolded": "RDKit-MorganUnfolded",
    "atom-pairs": "RDKit-AtomPairs",
    "atom-pairs-counts": "RDKit-AtomPairsCounts",
    "atom-pairs-unfolded": "RDKit-AtomPairsUnfolded",
    "rdkit": "RDKit-Paths",
    "rdkit-counts": "RDKit-PathsCounts",
    "rdkit-unfolded": "RDKit-PathsUnfolded",
    "maccs": "RDKit-MACCS",
}
DEFAULT_WIDTH = 2048
DEFAULT_RADIUS = 2
LARGEST_RADIUS = 100
MACCS_WIDTHS = (167, 166)  # RDKit leaves bit 0 unused, and chemfp drops it
CHEMFP_DEFAULTS = {"useFeatures=0", "useChirality=0", "useBondTypes=1", "includeChirality=0"}


class Fingerprint(NamedTuple):
    name: str
    width: int
    radius: int | None = None

    @property
    def family(self) -> str:
        return re.sub("-(counts|unfolded)$", "", self.name)

    @property
    def bits(self) -> bool:
        return self.name == self.family

    @property
    def unfolded(self) -> bool:
        return self.name.endswith("-unfolded")

    @property
    def space(self) -> FeatureSpace:
        radius = "" if self.radius is None else f" radius={self.radius}"
        size = "" if self.unfolded else f" fpSize={self.width}"
        return FeatureSpace(self.width, fingerprint=TYPES[self.name] + radius + size)

    @staticmethod
    def of(space: FeatureSpace, *, counts: bool = False) -> Fingerprint | None:
        """None unless the space states one that sigsim can make. `counts`: whatever it states."""
        kind, *settings = (space.fingerprint or "none").split()
        name = next((name for name, each in TYPES.items() if each == kind.removesuffix("/1")), "")
        if counts:
            name = Fingerprint(name, 0).family + ("-unfolded" if space.hashed else "-counts")
        if name not in TYPES or name.endswith("-unfolded") != space.hashed:
            return None
        if name == "maccs" and space.width not in MACCS_WIDTHS:
            return None
        stated = set(settings) - CHEMFP_DEFAULTS - {f"fpSize={space.width}"}
        if not name.startswith("morgan"):
            return None if stated else Fingerprint(name, space.width)
        radius = re.fullmatch(r"radius=([0-9]{1,3})", " ".join(stated))
        return Fingerprint(name, space.width, int(radius[1])) if radius else None


def with_standard_type(space: FeatureSpace) -> FeatureSpace:
    """Programs spell one fingerprint's settings in several ways."""
    known = Fingerprint.of(space)
    return known.space if known else space


def chosen_fingerprint(options: Options, source: str) -> Fingerprint:
    """For molecules: what the options say, and for the rest, what the library has."""
    library = options.library
    inherited = library and Fingerprint.of(library.space)
    if library and not inherited and not options.fingerprint:
        fault = "which sigsim cannot make"
        if not library.space.fingerprint:
            fault = "and does not say of which fingerprint; set fingerprint to the one it holds"
        raise InputError(
            f"{source} holds molecules, but {library.name} has {library.space}, {fault}"
        )
    usual_width = library.space.width if library and not library.space.hashed else None
    return _completed(options, inherited, usual_width)


def declared_space(
    space: FeatureSpace, packed: bool, options: Options, source: str
) -> FeatureSpace:
    """For stored signatures, `fingerprint` and `radius` say what they are."""
    if options.fingerprint is None and options.radius is None:
        return space
    declared = _completed(options, Fingerprint.of(space), None if space.hashed else space.width)
    fits = declared.width == space.width and (declared.bits or not packed)
    if not fits or not declared.space.same_fingerprint(space):
        raise InputError(
            f"{source} has {space}{', of bits' * packed}, but the options say {declared.space}"
        )
    return space._replace(fingerprint=declared.space.fingerprint)


def _completed(options: Options, model: Fingerprint | None, usual_width: int | None) -> Fingerprint:
    chosen = Fingerprint(options.fingerprint or (model.name if model else "morgan"), 0)
    radius = options.radius
    if chosen.family == "morgan" and radius is None:
        radius = model.radius if model and model.radius is not None else DEFAULT_RADIUS
    elif chosen.family != "morgan" and radius is not None:
        raise InputError(f"radius belongs to the morgan fingerprints, not {chosen.name}")
    width = int(options.width or usual_width or DEFAULT_WIDTH)
    if chosen.unfolded:
        if options.width not in (None, HASHED_WIDTH):
            raise InputError(f"{chosen.name} has no width; to fold it, use {chosen.family}-counts")
        return Fingerprint(chosen.name, HASHED_WIDTH, radius)
    if chosen.family == "maccs" and width not in MACCS_WIDTHS:
        if options.width:
            raise InputError(f"maccs has a width of 167, or 166 without RDKit's bit 0, not {width}")
        width = MACCS_WIDTHS[0]
    require_width(width, "the fingerprint")
    return Fingerprint(chosen.name, width, radius)
