"""The plots of a calibration and of a plan."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from biaslab.io.figures import GUIDE, Panels, Place, label

from . import uniformity

if TYPE_CHECKING:
    from .calibration import Calibration
    from .planning import Plan


def rank_ecdf(calibration: "Calibration", place: Place) -> Figure:
    """Drawn here because ArviZ is dropping its bands, and so that the band is the verdict's."""
    groups = calibration.ranks.groupby("parameter", sort=False)["rank"]
    columns = 3 + (groups.ngroups > 18)
    panels = Panels.of(groups.ngroups, columns, place)
    panels.share_y(groups.ngroups)
    for at, ((name, ranks), axis) in enumerate(zip(groups, panels.axes, strict=True)):
        total = len(ranks)
        ends = np.array(uniformity.band(total, calibration.alpha / groups.ngroups)) / total
        ecdf, shares = uniformity.cumulative(ranks.to_numpy()) / total, uniformity.SHARES
        axis.fill_between(shares, *(ends - shares), color="0.85", label="passes")
        axis.plot(shares, ecdf - shares)
        axis.axhline(0, **GUIDE)
        label(axis, name, "rank, from 0 to 1", "ECDF minus uniform" * (at % columns == 0))
    return panels.finished()


def power_curve(plan: "Plan", place: Place) -> Figure:
    panels, curve = Panels.of(1, 1, place), plan.curve
    (axis,) = panels.axes
    axis.errorbar(curve["n"], curve["power"], 1.96 * curve["power_mcse"], fmt="o-", markersize=4)
    axis.axhline(plan.target, **GUIDE)
    if plan.n:
        axis.axvline(plan.n, **GUIDE)
    found = f"n = {plan.n:,}" if plan.n else "out of reach"
    if plan.truth:
        label(axis, f"Power {plan.target:g} for {plan.detect}: {found}", "n", "power")
    else:
        label(axis, f"The true {plan.detect} is 0", "n", "share of false alarms")
    ticks = np.unique(np.geomspace(curve["n"].min(), curve["n"].max(), 4).round())
    axis.set(xscale="log", xlim=(ticks[0] / 1.3, ticks[-1] * 1.3), ylim=(0, 1.02))
    axis.set_xticks(ticks, [f"{n:,.0f}" for n in ticks])
    axis.minorticks_off()
    return panels.finished()
