"""Models on a table of signatures. The names in `__all__` are public; submodules are private."""

from sigsim.ml.least_squares import gradient
from sigsim.ml.ridge import Ridge

__all__ = ["Ridge", "gradient"]
