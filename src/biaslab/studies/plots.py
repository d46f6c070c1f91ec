"""The plots of a calibration and of a plan."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from biaslab.io.figures import GUIDE, Panels, Place, label

from . import uniformity
from .monte_carlo import proportion_bars


def rank_ecdf(rows: pd.DataFrame, alpha: float, place: Place) -> Figure:
    """This does not use ArviZ, so that the band is exactly the one that decides the verdict."""
    groups = rows.groupby("parameter", sort=False)["rank"]
    columns = 3 + (groups.ngroups > 18)
    panels = Panels.of(groups.ngroups, columns, place)
    panels.share_y(groups.ngroups)
    for panel, ((name, ranks), axis) in enumerate(zip(groups, panels.axes, strict=True)):
        total = len(ranks)
        ends = np.array(uniformity.band(total, alpha / groups.ngroups)) / total
        ecdf, shares = uniformity.cumulative(ranks.to_numpy()) / total, uniformity.SHARES
        axis.fill_between(shares, *(ends - shares), color="0.85", label="passes")
        axis.plot(shares, ecdf - shares)
        axis.axhline(0, **GUIDE)
        label(axis, name, "rank, from 0 to 1", "" if panel % columns else "ECDF minus uniform")
    return panels.finished()


def power_curve(
    curve: pd.DataFrame, target: float, n: int | None, title: str, y: str, place: Place
) -> Figure:
    panels = Panels.of(1, 1, place)
    (axis,) = panels.axes
    errors = proportion_bars(curve["power"], curve["replicates"])
    axis.errorbar(curve["n"], curve["power"], errors, fmt="o-", markersize=4)
    axis.axhline(target, **GUIDE)
    if n:
        axis.axvline(n, **GUIDE)
    label(axis, title, "n", y)
    ticks = np.unique(np.geomspace(curve["n"].min(), curve["n"].max(), 4).round())
    axis.set(xscale="log", xlim=(ticks[0] / 1.3, ticks[-1] * 1.3), ylim=(0, 1.02))
    axis.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    axis.minorticks_off()
    return panels.finished()
