"""Figures, and users' text on them."""

import sys
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sigsim.errors import printable

LONGEST_LABEL, KEPT_START = 36, 10


def new_figure(width: float, height: float) -> Figure:
    """Pyplot does not know of it, so it needs no display and a notebook shows it only once."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if shell and "ipykernel" in sys.modules:
        from IPython.core.pylabtools import select_figure_formats

        if Figure not in shell.display_formatter.formatters["image/png"]:
            select_figure_formats(shell, {"png"})
    return Figure((width, height), layout="constrained")


def axes_for(given: Axes | None, width: float, height: float) -> tuple[Any, Axes]:
    axes = given or new_figure(width, height).add_subplot()
    return axes.figure, axes


def label(value: object) -> str:
    """Shortened, and with nothing that Matplotlib would take for a formula."""
    text = printable(value)
    if len(text) > LONGEST_LABEL:  # long names, such as taxa, tend to differ at their ends
        text = f"{text[:KEPT_START]}...{text[KEPT_START + 3 - LONGEST_LABEL :]}"
    return text.replace("$", r"\$")
