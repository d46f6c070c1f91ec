"""The plots of a recovery study."""

import itertools

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biaslab._core.errors import InputError
from biaslab.io.figures import GUIDE, Panels, Place, label
from biaslab.studies.layout import Layout, Names, Style, chosen, error_bars, labels, title, varying
from biaslab.studies.results import ScenarioStudy

from .performance import covers

MOST_POINTS = 500
SPREAD = 0.7  # of the room between two values on the axis, which the colours share


def _quantities(rows: pd.DataFrame, parameters: Names) -> list[str]:
    named = rows[rows["parameter"] != ""]
    known = (named if parameters else named.dropna(subset="truth"))["parameter"].unique().tolist()
    if not (names := chosen(parameters or None, known, "parameter")):
        raise InputError("There is nothing to plot: no fitted quantity has a known truth.")
    return names


def estimates(
    study: ScenarioStudy, parameters: Names, x: str | None, facets: Names, place: Place
) -> Figure:
    rows = study.replicates.query("not failed and replicate < @MOST_POINTS")
    names = _quantities(rows, parameters)
    layout = Layout.of(study, rows[rows["parameter"].isin(names)], x, facets)
    across = len(layout.panels)
    panels = Panels.of(len(names) * across, across if across > 1 else 2 + (len(names) > 4), place)
    cells = itertools.product(names, layout.panels.items())
    for axis, (name, (facet, part)) in zip(panels.axes, cells, strict=True):
        shown = part[part["parameter"] == name]
        if shown.groupby("scenario")["truth"].nunique().max() > 1:  # drawn for each table
            _against_drawn_truths(axis, study, layout, shown)
            label(axis, title(name, facet), "truth", "estimate")
        else:
            _beside_truths(axis, layout, shown)
            label(axis, title(name, facet), layout.x, "estimate")
    panels.share_y(across)
    return panels.finished()


def _points(axis: Axes, x: np.ndarray, y: pd.Series, style: Style) -> None:
    axis.scatter(x, y, 6, color=style["color"], alpha=0.4, linewidths=0)
    axis.plot([], [], "o", color=style["color"], markersize=4, label=style["label"])


def _beside_truths(axis: Axes, layout: Layout, rows: pd.DataFrame) -> None:
    for series in layout.series_of(rows):
        jitter = np.random.default_rng(0).uniform(0.15, 0.85, len(series.rows))
        _points(axis, layout.dodged(series, SPREAD, jitter), series.rows["mean"], series.style)
        firsts = ~series.rows["scenario"].duplicated().to_numpy()
        left, right = (layout.dodged(series, SPREAD, end)[firsts] for end in (0, 1))
        axis.hlines(series.rows["truth"][firsts], left, right, "k", linewidth=1.2)
    axis.plot([], [], "k", linewidth=1.2, label="truth")
    layout.mark_axis(axis)


def _against_drawn_truths(
    axis: Axes, study: ScenarioStudy, layout: Layout, rows: pd.DataFrame
) -> None:
    """The truth goes along the axis, so the setting `x` is shown by the points' shapes."""
    shapes = dict(zip(labels(study, rows, [layout.x]).unique(), itertools.cycle("o^sDvP*X")))
    for series in layout.series_of(rows):
        colour = series.style["color"]
        for value, part in series.rows.groupby(labels(study, rows, [layout.x]), sort=False):
            axis.scatter(
                part["truth"], part["mean"], 8, [colour], marker=shapes[value], alpha=0.4, lw=0
            )
        axis.plot([], [], "o", color=colour, markersize=4, label=series.style["label"])
    for value, shape in shapes.items() if len(shapes) > 1 else ():
        axis.plot([], [], shape, color="0.4", markersize=4, label=value)
    axis.axline((rows["truth"].mean(),) * 2, slope=1, color="k", linewidth=1, label="truth")


def performance(
    study: ScenarioStudy,
    parameters: Names,
    measures: Names,
    x: str | None,
    facets: Names,
    place: Place,
) -> Figure:
    summary = study.summary()
    names = _quantities(summary, parameters)
    measures = chosen(measures, [k for k in summary if f"{k}_mcse" in summary], "measure")
    layout = Layout.of(study, summary[summary["parameter"].isin(names)], x, facets)
    across = len(layout.panels)
    panels = Panels.of(
        len(names) * len(measures) * across, across if across > 1 else max(len(measures), 2), place
    )
    ideals = {"bias": 0, "coverage": study.manifest["settings"]["prob"]}
    cells = itertools.product(names, measures, layout.panels.items())
    for axis, (name, measure, (facet, rows)) in zip(panels.axes, cells, strict=True):
        if measure in ideals:
            axis.axhline(ideals[measure], **GUIDE)
        for series in layout.series_of(rows[rows["parameter"] == name]):
            error_bars(axis, layout, series, measure)
        layout.mark_axis(axis)
        label(axis, title(name, facet), layout.x, measure)
    panels.share_y(across)
    return panels.finished()


def zip_plot(study: ScenarioStudy, parameter: str, place: Place) -> Figure:
    _quantities(study.replicates, [parameter])
    rows = study.replicates.query("not failed and parameter == @parameter")
    if (rows := rows.dropna(subset=["lower", "truth"])).empty:
        raise InputError(f"There is nothing to plot: {parameter} has no intervals, or no truth.")
    groups = rows.groupby(labels(study, rows, varying(study, rows)), sort=False)
    columns = 2 if groups.ngroups == 4 else 3 + (groups.ngroups > 18)
    panels = Panels.of(groups.ngroups, columns, place)
    panels.share_y(groups.ngroups)
    for (text, fits), axis in zip(groups, panels.axes, strict=True):
        drawn = fits["truth"].nunique() > 1
        if drawn:  # so each interval is shown around its own truth
            fits = fits.assign(
                **{k: fits[k] - fits["truth"] for k in ("mean", "lower", "upper", "truth")}
            )
        _intervals(axis, fits)
        axis.axhline(100 * study.manifest["settings"]["prob"], **GUIDE)
        heading = title(text, f"{covers(fits, fits['truth']).mean():.1%} cover")
        y = "" if panels.axes.index(axis) % columns else "percentile of the error"
        label(axis, heading, f"{parameter} minus its truth" if drawn else parameter, y)
    return panels.finished()


def _intervals(axis: Axes, fits: pd.DataFrame) -> None:
    error = fits["mean"] - fits["truth"]
    arm = np.where(error > 0, fits["mean"] - fits["lower"], fits["upper"] - fits["mean"])
    ranked = fits.iloc[np.argsort(abs(error).to_numpy() / np.maximum(arm, 1e-300))]
    ranked = ranked.iloc[:: max(len(ranked) // MOST_POINTS, 1)]
    height, covered = np.linspace(0, 100, len(ranked)), covers(ranked, ranked["truth"]) == 1
    for kept, colour, name in ((covered, "C0", "covers"), (~covered, "C3", "misses")):
        lower, upper = (ranked.loc[kept, end] for end in ("lower", "upper"))
        axis.hlines(height[kept], lower, upper, colour, linewidth=0.8, label=name)
    axis.axvline(fits["truth"].iloc[0], color="k", linewidth=1)
