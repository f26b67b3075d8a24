"""Pictures of scores, maps, distances and hits, by Matplotlib. Each function returns its figure."""

from sigsim.errors import require_package

require_package("matplotlib", "plot", "a plot", "drawing")

from sigsim.plot.heat_map import distances  # noqa: E402
from sigsim.plot.histogram import scores  # noqa: E402
from sigsim.plot.scatter import embedding  # noqa: E402
from sigsim.plot.structures import molecules  # noqa: E402

__all__ = ["distances", "embedding", "molecules", "scores"]


def __dir__() -> list[str]:
    return __all__
