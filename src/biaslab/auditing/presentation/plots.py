"""A score's two plots. Groups' names are never read as mathematics."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biaslab.auditing.summary import Estimate

from .scores import SWEPT
from .wording import Names

# Okabe and Ito's, which colour-blind readers can tell apart. The reference is black.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")
MARKERS = "os^Dv<"
SIZE = (9.0, 3.9)
Drawing: TypeAlias = Callable[[Figure, Names, Sequence[str]], None]


def _curve(
    axes: Axes, x: Sequence[float], estimates: Sequence[Estimate | None], place: int, label: str
) -> None:
    mean, lower, upper = (
        100 * np.array([found[end] if found else np.nan for found in estimates])
        for end in ("mean", "lower", "upper")
    )
    colour, marker = COLOURS[place % len(COLOURS)], MARKERS[place % len(MARKERS)]
    axes.plot(x, mean, color=colour, marker=marker, markersize=3.5, label=f" {label}")
    axes.fill_between(x, lower, upper, color=colour, alpha=0.13, linewidth=0)
    axes.spines[["top", "right"]].set_visible(False)


def _legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)


def thresholds(figure: Figure, names: Names, levels: Sequence[str]) -> None:
    for axes, measure in zip(figure.subplots(1, len(SWEPT), sharey=True), SWEPT, strict=True):
        axes.axhline(0, color="grey", linewidth=0.8, linestyle="--")
        for place, level in enumerate(levels, 1):
            rows = [row for row in names.summary.thresholds if row["group"] == level]
            gaps = [row[measure.gap.name] for row in rows]
            _curve(axes, [row["threshold"] for row in rows], gaps, place, names.group(level))
        axes.set(title=measure.label.capitalize(), xlabel=f"Flagged from {names.summary.score}")
    figure.axes[0].set_ylabel(f"Gap with {names.reference}, points")
    _legend(figure)


def calibration(figure: Figure, names: Names, levels: Sequence[str]) -> None:
    axes, groups = figure.subplots(), names.summary.groups
    for place, level in enumerate([names.summary.reference, *levels]):
        bands = groups[level]["calibration"]
        rates = [band["rate"] for band in bands]
        _curve(axes, [band["score"] for band in bands], rates, place, names.group(level))
    every = [band for group in groups.values() for band in group["calibration"]]
    low, high = min(band["lowest"] for band in every), max(band["highest"] for band in every)
    if 0 <= low < high <= 1:  # so it may be a probability
        axes.plot(
            [low, high], [100 * low, 100 * high], "--", color="grey", label=" Perfect calibration"
        )
    axes.set(xlabel=f"{names.summary.score}, averaged in each band", ylabel="Recorded rate, %")
    _legend(figure)


def drawn(drawing: Drawing, figure: Figure, names: Names, levels: Sequence[str]) -> Figure:
    figure.set(size_inches=SIZE, layout_engine="constrained")
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        drawing(figure, names, levels)
    return figure


def as_address(drawing: Drawing, names: Names, levels: Sequence[str]) -> str:
    """The picture itself, for an img tag."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "biaslab"}):
        drawn(drawing, Figure(), names, levels).savefig(
            picture, format="svg", metadata={"Date": None}
        )
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
