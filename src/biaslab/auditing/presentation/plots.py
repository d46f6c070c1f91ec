"""The two plots of a classifier's score, as Matplotlib figures or as pictures for the page."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biaslab.auditing.summary import Estimate
from biaslab.io.figures import GUIDE, PAGE_WIDTH, Panels, Place, label, literal

from .scores import THRESHOLD_MEASURES, by_which_labels
from .wording import Names

# Okabe and Ito's, which colour-blind readers can tell apart. The reference is black.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")
MARKERS = "os^Dv<"
HEIGHT = 2.9  # inches
Drawing: TypeAlias = Callable[[Names, Sequence[str], Place], Figure]


def _panels(count: int, place: Place) -> Panels:
    """In one row, as wide as the page."""
    panels = Panels.of(count, count, place)
    if panels.ours:
        panels.figure.set_size_inches(PAGE_WIDTH, HEIGHT)
    return panels


def _curve(
    axis: Axes, x: Sequence[float], estimates: Sequence[Estimate | None], number: int, name: str
) -> None:
    """Draw a group's estimates in percent, with their intervals. The reference is `number` 0."""
    mean, lower, upper = (
        100 * np.array([estimate[field] if estimate else np.nan for estimate in estimates])
        for field in ("mean", "lower", "upper")
    )
    colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
    axis.plot(x, mean, color=colour, marker=marker, markersize=3, lw=1.2, label=literal(name))
    axis.fill_between(x, lower, upper, color=colour, alpha=0.13, linewidth=0)


def thresholds(names: Names, levels: Sequence[str], place: Place) -> Figure:
    count = len(THRESHOLD_MEASURES)
    panels = _panels(count, place)
    for axis, measure in zip(panels.axes, THRESHOLD_MEASURES, strict=True):
        axis.axhline(0, **GUIDE)
        for number, level in enumerate(levels, 1):
            rows = [row for row in names.summary.thresholds if row["group"] == level]
            gaps = [row[measure.gap.name] for row in rows]
            _curve(axis, [row["threshold"] for row in rows], gaps, number, names.group(level))
        y = f"Gap with {names.reference}, points" if axis is panels.axes[0] else ""
        title = f"{measure.label.capitalize()}\n{by_which_labels(names, measure)}".strip()
        label(axis, title, f"Flagged from {names.summary.score}", y)
    panels.share_y(count)
    return panels.finished()


def calibration(names: Names, levels: Sequence[str], place: Place) -> Figure:
    panels, groups = _panels(1, place), names.summary.groups
    (axis,) = panels.axes
    for number, level in enumerate([names.summary.reference, *levels]):
        bands = groups[level]["calibration"]
        rates = [band["rate"] for band in bands]
        _curve(axis, [band["score"] for band in bands], rates, number, names.group(level))
    bands = [band for group in groups.values() for band in group["calibration"]]
    low, high = min(band["lowest"] for band in bands), max(band["highest"] for band in bands)
    if 0 <= low < high <= 1:  # so the score may be a probability
        axis.plot([low, high], [100 * low, 100 * high], label="Perfect calibration", **GUIDE)
    label(axis, "", f"{names.summary.score}, averaged in each band", "Recorded rate, %")
    return panels.finished()


def as_data_url(drawing: Drawing, names: Names, levels: Sequence[str]) -> str:
    """The picture itself, as the `src` of an img tag."""
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "biaslab", "text.usetex": False}):
        drawing(names, levels, Figure()).savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
