"""What a signature's positions mean."""

from typing import NamedTuple

from sigsim.errors import listed


class FeatureSpace(NamedTuple):
    width: int
    names: tuple[str, ...] | None = None
    fingerprint: str | None = None

    def __str__(self) -> str:
        names = f", features {listed(self.names, 6)}" if self.names else ""
        return f"width {self.width}{names}" + (f", {self.fingerprint}" if self.fingerprint else "")

    def same_fingerprint(self, other: "FeatureSpace") -> bool:
        """Whether the settings agree, as far as both sides state them."""
        if not self.fingerprint or not other.fingerprint:
            return True
        return sorted(self.fingerprint.split()) == sorted(other.fingerprint.split())
