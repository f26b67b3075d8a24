"""What a signature's positions mean."""

import warnings
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from sigsim.errors import InputError, listed
from sigsim_kernels.blocks import HASHED_WIDTH

SCALED = "scaled"  # the column that every partition of sketches holds


class Form(StrEnum):
    """How the signatures were given, and so how a library stores them."""

    BITS = "bits"
    DENSE = "dense"
    SPARSE = "sparse"

    @staticmethod
    def of_matrix(dtype: np.dtype, *, packed: bool) -> "Form":
        return Form.BITS if packed or dtype.kind == "b" else Form.DENSE


class FeatureSpace(NamedTuple):
    width: int
    names: tuple[str, ...] | None = None
    fingerprint: str | None = None
    ksize: int | None = None
    scaled: tuple[int, ...] = ()  # the values that its sketches have

    @property
    def hashed(self) -> bool:
        """Whether any 64-bit number is a feature."""
        return self.width == HASHED_WIDTH

    def __str__(self) -> str:
        facts = [
            "hashed 64-bit feature ids" if self.hashed else f"width {self.width}",
            self.names and f"features {listed(self.names, 6)}",
            self.fingerprint,
            self.ksize and f"ksize {self.ksize}",
            self.scaled and f"scaled {listed(self.scaled)}",
        ]
        return ", ".join(str(fact) for fact in facts if fact)

    def same_fingerprint(self, other: "FeatureSpace") -> bool:
        """Whether the settings agree, as far as both sides state them."""
        if not self.fingerprint or not other.fingerprint:
            return True
        ours, theirs = (
            (sorted(str(each.fingerprint).split()), each.ksize) for each in (self, other)
        )
        return ours == theirs


class SpaceUnion:
    """A space that takes in others by name. Features that it lacks are added after its own."""

    def __init__(self, space: FeatureSpace, name: str) -> None:
        self._first, self._name, self._scaled = space, name, set(space.scaled)
        self._places = {feature: place for place, feature in enumerate(space.names or ())}
        self._spellings: dict[str, list[str]] | None = None

    @property
    def space(self) -> FeatureSpace:
        first = self._first._replace(scaled=tuple(sorted(self._scaled)))
        if len(self._places) <= first.width:
            return first
        return first._replace(width=len(self._places), names=tuple(self._places))

    def add(self, other: FeatureSpace, name: str, hint: str = "") -> np.ndarray | None:
        """The place of each of its features, or None where they are this space's first."""
        first = self._first
        if not first.same_fingerprint(other):
            raise self.mismatch(other, name)
        self._scaled.update(other.scaled)
        if not first.names or not other.names:
            if other.width != self.space.width:
                raise self.mismatch(other, name, hint)
            return None
        if other.names == first.names:
            return None
        names = self._respelled(other.names, name)
        if not any(feature in self._places for feature in names):
            raise self.mismatch(other, name, "; they share no feature")
        if self._spellings is not None:
            _by_loose_name((each for each in names if each not in self._places), self._spellings)
        return np.array([self._places.setdefault(each, len(self._places)) for each in names])

    def mismatch(self, other: FeatureSpace, name: str, hint: str = "") -> InputError:
        return InputError(
            f"{name}, row 0: the signatures ({other}) do not match those of "
            f"{self._name} ({self.space}){hint}"
        )

    def _respelled(self, names: Sequence[str], source: str) -> Sequence[str]:
        """Pair off the names that only one side has, where they differ by case or spaces alone."""
        theirs = _by_loose_name((name for name in names if name not in self._places), {})
        if theirs and self._spellings is None:
            self._spellings = _by_loose_name(self._places, {})
        given, pairs = set(names), {}
        for key, spellings in theirs.items():
            ours = [each for each in (self._spellings or {}).get(key, ()) if each not in given]
            if len(ours) == len(spellings) == 1:
                pairs[spellings[0]] = ours[0]
        if pairs:
            taken = f"{listed(pairs, 3)} of {source} for {listed(pairs.values(), 3)}"
            warnings.warn(f"took the features {taken} of {self._name}", stacklevel=1)
        return [pairs.get(name, name) for name in names]


def loose(name: str) -> str:
    return " ".join(name.split()).casefold()


def _by_loose_name(names: Iterable[str], groups: dict[str, list[str]]) -> dict[str, list[str]]:
    for name in names:
        groups.setdefault(loose(name), []).append(name)
    return groups
