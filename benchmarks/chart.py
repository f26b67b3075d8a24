"""sigsim's rates beside its peers'."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure as Canvas

from harness import Figure

OURS, THEIRS = "#1f6fb2", "#a9b1ba"
STEADY = {"svg.fonttype": "none", "svg.hashsalt": "sigsim", "font.size": 10}


def draw_chart(figures: list[Figure], path: Path) -> None:
    groups: dict[str, list[Figure]] = {}
    for figure in figures:
        groups.setdefault(figure.chart, []).append(figure)
    with mpl.rc_context(STEADY):
        canvas = Canvas((8, 0.6 + 0.26 * len(figures) + 0.4 * len(groups)), layout="constrained")
        heights = [len(bars) for bars in groups.values()]
        panels = canvas.subplots(len(groups), sharex=True, height_ratios=heights, squeeze=False)
        for (title, bars), (axes,) in zip(groups.items(), panels, strict=True):
            bars.sort(key=lambda bar: bar.value)
            colours = [OURS if bar.what == "sigsim" else THEIRS for bar in bars]
            drawn = axes.barh(
                [b.what for b in bars], [b.value for b in bars], color=colours, log=True
            )
            labels = [f"{bar.value:.1e}".replace("e+0", "e").replace("e+", "e") for bar in bars]
            axes.bar_label(drawn, labels, padding=3)
            axes.set_title(title, loc="left", fontweight="bold", fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(which="minor", length=0)
        values = [figure.value for figure in figures]
        axes.set_xlim(min(values) / 4, max(values) * 8)
        axes.set_xlabel("Pairs a second, on a logarithmic scale")
        canvas.savefig(path, metadata={"Date": None, "Creator": None})
