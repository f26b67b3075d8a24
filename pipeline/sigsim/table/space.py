"""What a signature's positions mean."""

from typing import NamedTuple

from sigsim.errors import listed
from sigsim_kernels.blocks import HASHED_WIDTH


class FeatureSpace(NamedTuple):
    width: int
    names: tuple[str, ...] | None = None
    fingerprint: str | None = None

    @property
    def hashed(self) -> bool:
        """Whether any 64-bit number is a feature."""
        return self.width == HASHED_WIDTH

    def __str__(self) -> str:
        size = "hashed 64-bit feature ids" if self.hashed else f"width {self.width}"
        names = f", features {listed(self.names, 6)}" if self.names else ""
        return size + names + (f", {self.fingerprint}" if self.fingerprint else "")

    def same_fingerprint(self, other: "FeatureSpace") -> bool:
        """Whether the settings agree, as far as both sides state them."""
        if not self.fingerprint or not other.fingerprint:
            return True
        return sorted(self.fingerprint.split()) == sorted(other.fingerprint.split())
