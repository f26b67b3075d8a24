"""Faults that the kernels find. The caller knows the file and turns them into messages."""


class BadRowError(ValueError):
    def __init__(self, row: int, reason: str, column: int | None = None) -> None:
        super().__init__(row, reason, column)
        self.row, self.reason, self.column = row, reason, column


class TooManyHitsError(MemoryError):
    """More rows pass than `Selection.most_hits` allows."""


class SumOverflowError(OverflowError):
    """Values times weights are too large to be summed in float64."""
