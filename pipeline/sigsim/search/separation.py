"""`min_separation`: one hit for each event in a record."""

from typing import NamedTuple

import numpy as np

from sigsim.errors import InputError, require_count
from sigsim.table.table import Table
from sigsim_kernels.hits import Selection, ranks

FARTHEST = 1 << 61  # beyond any record, and safe to add to a sample's number


class Separation(NamedTuple):
    samples: int
    step: int
    k: int | None

    @staticmethod
    def within(library: Table, samples: int | None, k: int | None) -> "Separation | None":
        require_count("min_separation", samples)
        if samples is None:
            return None
        if library.step is None:
            raise InputError(
                f"min_separation needs the windows of a record, which {library.name} is not; "
                "use from_signal, or give a .npy file a step"
            )
        return Separation(min(int(samples), FARTHEST), library.step, k)

    def widened(self, selection: Selection, itself: bool) -> Selection:
        """Enough hits that k are left, even if each of those hides all its near windows."""
        near = 2 * ((self.samples - 1) // self.step) + 1
        return selection._replace(k=self.k and (self.k + itself) * near)

    def kept(self, queries: np.ndarray, firsts: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """The indices of ranked hits that stay. A window that is a query hides its near ones."""
        from sigsim_kernels.cpu.events import separated  # Numba is slow to load

        kept = np.arange(len(firsts))
        if own is not None:
            kept = kept[np.abs(firsts - own) >= self.samples]
        kept = kept[separated(queries[kept], firsts[kept], self.samples)]
        return kept if self.k is None else kept[ranks(queries[kept]) <= self.k]
