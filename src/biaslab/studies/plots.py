"""The studies' plots. Each returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from biaslab._core.checks import require_known
from biaslab._core.errors import InputError

from . import uniformity
from .recovery.performance import covers

MOST_PANELS = 36
MOST_POINTS = 500
GUIDE: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 1}


def _panels(count: int, columns: int, **shared: Any) -> tuple[Any, np.ndarray]:
    if count > MOST_PANELS:
        raise InputError(f"This plot would have {count} panels; the limit is {MOST_PANELS}.")
    rows = -(-count // columns)
    size = (max(3.1 * columns, 5), 2.7 * rows + 0.7)
    figure, axes = plt.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", **shared
    )
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _chosen(rows: pd.DataFrame, parameters: Sequence[str] | None) -> list[str]:
    known = rows.dropna(subset="truth")["parameter"].unique().tolist()
    if not known:
        raise InputError("There is nothing to plot: no fitted quantity has a known truth.")
    parameters = [parameters] if isinstance(parameters, str) else parameters
    require_known(parameters or (), known, "parameter")
    return list(parameters or known)


def _labels(study: Any, rows: pd.DataFrame, leave_out: Sequence[str] = ()) -> pd.Series:
    """For each row, the settings that vary in the study, and the estimator if there are several."""
    scenarios = study.scenarios.drop(columns=list(leave_out), errors="ignore").astype(str)
    varying = scenarios.loc[:, scenarios.nunique() > 1]
    names = [", ".join(f"{k} = {v}" for k, v in row.items()) for _, row in varying.iterrows()]
    labels = rows["scenario"].map(dict(enumerate(names)))
    if study.replicates["estimator"].nunique() > 1:
        labels = (rows["estimator"] + ", " + labels).str.rstrip(", ")
    return labels


def _legend(figure: Any) -> Any:
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = min(len(entries), max(int(figure.get_figwidth() / 2.4), 1))
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
        )
    return figure


def _log_axis_of_n(axis: Any, sizes: Sequence[int]) -> None:
    axis.set(xscale="log", xlabel="n", xlim=(min(sizes) / 1.3, max(sizes) * 1.3))
    axis.set_xticks(sizes, [f"{n:,}" for n in sizes])
    axis.minorticks_off()


def _against_drawn_truths(
    axis: Any, rows: pd.DataFrame, series: pd.Series, order: list[str]
) -> None:
    for label, points in rows.groupby(series, sort=False):
        colour = f"C{order.index(label)}"
        axis.scatter(points["truth"], points["mean"], 6, colour, alpha=0.4, linewidths=0)
        axis.plot([], [], "o", color=colour, label=label or None)
    axis.axline((rows["truth"].mean(),) * 2, slope=1, color="k", linewidth=1, label="truth")


def estimates(study: Any, parameters: Sequence[str] | None) -> Any:
    rows = study.replicates.query("not failed and replicate < @MOST_POINTS")
    names = _chosen(rows, parameters)
    figure, axes = _panels(len(names), min(len(names), 3))
    series = _labels(study, rows, [name for name in study.scenarios if name != "n"])
    order = series.unique().tolist()
    for name, axis in zip(names, axes.flat, strict=False):
        shown = rows[rows["parameter"] == name].dropna(subset="truth")
        truths = np.unique(shown["truth"].round(9))
        if shown.groupby("scenario")["truth"].nunique().max() > 1:  # drawn for each table
            _against_drawn_truths(axis, shown, series, order)
            axis.set(title=name, xlabel="truth", ylabel="estimate")
            continue
        room = 0.5 * (np.diff(truths).min() if len(truths) > 1 else shown["mean"].std() or 1)
        for label, points in shown.groupby(series, sort=False):
            place = order.index(label)
            jitter = np.random.default_rng(0).uniform(0.15, 0.85, len(points))
            x = points["truth"] + room * ((place + jitter) / len(order) - 0.5)
            axis.scatter(x, points["mean"], 6, f"C{place}", alpha=0.4, linewidths=0)
            axis.plot([], [], "o", color=f"C{place}", label=label or None)
        axis.hlines(truths, truths - 0.6 * room, truths + 0.6 * room, "k", label="truth")
        axis.set(title=name, xlabel="truth", ylabel="estimate")
        axis.set_xticks(truths, [f"{value:.3g}" for value in truths])
    return _legend(figure)


def performance(study: Any, parameters: Sequence[str] | None) -> Any:
    summary = study.summary()
    names = _chosen(summary, parameters)
    figure, axes = _panels(2 * len(names), len(names), sharex=True)
    series = _labels(study, summary, ["n"])
    order = series.unique().tolist()
    ideals = {"bias": 0, "coverage": study.manifest["settings"]["prob"]}
    for name, column in zip(names, axes.T, strict=True):
        for axis, (measure, ideal) in zip(column, ideals.items(), strict=True):
            axis.axhline(ideal, **GUIDE)
            shown = summary[summary["parameter"] == name].sort_values("n")
            for label, line in shown.groupby(series, sort=False):
                place = order.index(label)
                x = line["n"] * 1.04 ** (place - (len(order) - 1) / 2)
                errors = 1.96 * line[f"{measure}_mcse"]
                style = {"color": f"C{place}", "label": label or None, "markersize": 4}
                axis.errorbar(x, line[measure], errors, fmt="o-", capsize=2, **style)
            axis.set_ylabel(measure)
        column[0].set_title(name)
        _log_axis_of_n(column[1], sorted(summary["n"].unique()))
    return _legend(figure)


def zipper(study: Any, parameter: str) -> Any:
    _chosen(study.replicates, [parameter])
    rows = study.replicates.query("not failed and parameter == @parameter").dropna(subset="lower")
    panels = rows.groupby(_labels(study, rows), sort=False)
    figure, axes = _panels(panels.ngroups, min(panels.ngroups, 3), sharey=True)
    for (label, fits), axis in zip(panels, axes.flat, strict=False):
        drawn = fits["truth"].nunique() > 1
        if drawn:  # so each interval is shown around its own truth
            fits = fits.assign(
                **{k: fits[k] - fits["truth"] for k in ("mean", "lower", "upper", "truth")}
            )
        error = fits["mean"] - fits["truth"]
        arm = np.where(error > 0, fits["mean"] - fits["lower"], fits["upper"] - fits["mean"])
        ranked = fits.iloc[np.argsort(abs(error).to_numpy() / np.maximum(arm, 1e-300))]
        ranked = ranked.iloc[:: max(len(ranked) // MOST_POINTS, 1)]
        height, covered = np.linspace(0, 100, len(ranked)), covers(ranked, ranked["truth"]) == 1
        for chosen, colour, name in ((covered, "C0", "covers"), (~covered, "C3", "misses")):
            ends = (ranked.loc[chosen, end] for end in ("lower", "upper"))
            axis.hlines(height[chosen], *ends, colour, linewidth=0.8, label=name)
        axis.axvline(fits["truth"].iloc[0], color="k", linewidth=1)
        axis.axhline(100 * study.manifest["settings"]["prob"], **GUIDE)
        axis.set_title(
            f"{label}\n{covers(fits, fits['truth']).mean():.1%} cover".strip(), fontsize=10
        )
        axis.set_xlabel(f"{parameter} minus its truth" if drawn else parameter)
    figure.supylabel("percentile of the error", fontsize=10)
    return _legend(figure)


def rank_ecdf(calibration: Any) -> Any:
    """Drawn here because ArviZ is dropping its bands, and so that the band is the verdict's."""
    groups = calibration.ranks.groupby("parameter", sort=False)["rank"]
    figure, axes = _panels(groups.ngroups, min(groups.ngroups, 3), sharey=True)
    for (name, ranks), axis in zip(groups, axes.flat, strict=False):
        total = len(ranks)
        ends = np.array(uniformity.band(total, calibration.alpha / groups.ngroups)) / total
        ecdf, shares = uniformity.cumulative(ranks.to_numpy()) / total, uniformity.SHARES
        axis.fill_between(shares, *(ends - shares), color="0.85", label="passes")
        axis.plot(shares, ecdf - shares)
        axis.axhline(0, **GUIDE)
        axis.set(title=name, xlabel="rank, from 0 to 1")
    figure.supylabel("ECDF minus uniform", fontsize=10)
    return _legend(figure)


def power_curve(plan: Any) -> Any:
    figure, ((axis,),) = _panels(1, 1)
    curve = plan.curve
    axis.errorbar(curve["n"], curve["power"], 1.96 * curve["power_mcse"], fmt="o-", markersize=4)
    axis.axhline(plan.target, **GUIDE)
    if plan.n:
        axis.axvline(plan.n, **GUIDE)
    found = f"n = {plan.n:,}" if plan.n else "out of reach"
    title = f"Power {plan.target:g} for {plan.detect}: {found}"
    axis.set(ylabel="power", ylim=(0, 1.02), title=title)
    ticks = np.geomspace(curve["n"].min(), curve["n"].max(), 4).round().astype(int)
    _log_axis_of_n(axis, np.unique(ticks).tolist())
    return figure
