"""The plots of an evaluation: a panel for each measure and facet."""

import itertools
from collections.abc import Mapping

from matplotlib.figure import Figure

from biaslab.io.figures import GUIDE, Panels, Place, label
from biaslab.studies.layout import Layout, Names, Style, chosen, error_bars
from biaslab.studies.results import ScenarioStudy

MEASURED: Style = {"linestyle": "--", "markerfacecolor": "white"}
KEY: Style = {"color": "0.3", "marker": "o", "markersize": 3.5}


def _grid(
    study: ScenarioStudy,
    measures: Names,
    x: str | None,
    facets: Names,
    place: Place,
    lines: Mapping[str, Style],
    y: str,
) -> Panels:
    """A row for each measure and a column for each facet. `lines` are styles by summary column."""
    summary = study.summary()
    names = chosen(measures, summary["measure"].unique().tolist(), "measure")
    layout = Layout.of(study, summary, x, facets)
    across = len(layout.panels)
    panels = Panels.of(len(names) * across, max(across, 2), place)
    cells = itertools.product(names, enumerate(layout.panels.items()))
    for axis, (name, (column, (facet, rows))) in zip(panels.axes, cells, strict=True):
        for series in layout.series_of(rows[rows["measure"] == name]):
            for value, style in lines.items():
                error_bars(axis, layout, series, value, **style)
        layout.mark_axis(axis)
        label(axis, facet, layout.x, "" if column else y + name)
    panels.share_y(across)
    return panels


def true_and_measured(
    study: ScenarioStudy, measures: Names, x: str | None, facets: Names, place: Place
) -> Figure:
    lines = {"true": {}, "measured": MEASURED | {"label": None}}
    panels = _grid(study, measures, x, facets, place, lines, "")
    panels.axes[0].plot([], [], label="true", **KEY)
    panels.axes[0].plot([], [], label="measured", **KEY, **MEASURED)
    return panels.finished()


def bias(
    study: ScenarioStudy, measures: Names, x: str | None, facets: Names, place: Place
) -> Figure:
    panels = _grid(study, measures, x, facets, place, {"bias": {}}, "bias of ")
    for axis in panels.axes:
        axis.axhline(0, **GUIDE)
    return panels.finished()
